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
  /// A pipe whose write end is `theirs` and whose read end is `ours`.
  static DescriptorPair pipe();
};

/// A child process. It is killed when this object is destroyed, or the thread that made it ends.
class Subprocess {
 public:
  enum class Tie : std::uint8_t {
    Child,     ///< It ignores Ctrl-C, on which only its parent should act.
    Group,     ///< It leads a process group, all of which is killed with it.
    Survivor,  ///< It outlives a parent that is killed, to clean up after it.
  };

  struct Spec {
    std::string program;
    std::vector<std::string> arguments;  ///< The first is the program's name.
    int input = -1;                      ///< A negative value means /dev/null.
    int output = STDERR_FILENO;          ///< psbench's standard output is reserved for results.
    int errors = STDERR_FILENO;
    Tie tie = Tie::Child;
  };

  struct Ending {
    int status = 0;  ///< The exit status, or 128 plus the signal that killed it, as in a shell.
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
