#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <vector>

#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/waiter.h"

namespace psbench::bench {

/// Two connected descriptors, which children do not inherit unless they are given one.
struct DescriptorPair {
  transport::FileDescriptor ours;
  transport::FileDescriptor theirs;

  static DescriptorPair sockets();
  /// They write, and we read.
  static DescriptorPair pipe();
};

/// Another program. It is killed with this object, and with the thread that made it.
class Subprocess {
 public:
  enum class Tie : std::uint8_t {
    Child,     ///< Deaf to Ctrl-C, on which only its parent should act.
    Group,     ///< Leads a process group, all of which is killed with it.
    Survivor,  ///< Outlives a parent that is killed, to clean up after it.
  };

  struct Spec {
    std::string program;
    std::vector<std::string> arguments;  ///< Beginning with its name.
    int input = -1;                      ///< /dev/null if negative.
    int output = STDERR_FILENO;          ///< Standard output is kept for results.
    int errors = STDERR_FILENO;
    Tie tie = Tie::Child;
  };

  struct Ending {
    int status = 0;  ///< As a shell gives it: 128 plus the signal, if there was one.
    int signal = 0;
    bool overdue = false;
  };

  explicit Subprocess(Spec spec);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  [[nodiscard]] bool has_exited() const;
  void kill() const;

  /// Waits for it to end, and kills it at the deadline. Later calls give the same answer.
  Ending finish(transport::Clock::time_point deadline);

  [[nodiscard]] pid_t pid() const { return pid_; }

 private:
  pid_t pid_ = 0;
  Tie tie_;
  Ending ending_;
};

}  // namespace psbench::bench
