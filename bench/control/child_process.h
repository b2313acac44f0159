#pragma once

#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/control/channel.h"
#include "psbench/bench/system/subprocess.h"

namespace psbench::bench {

/// A fresh psbench process, with a channel as its standard input. It cannot outlive this
/// object, nor the thread that made it, even if that is killed.
class ChildProcess {
 public:
  explicit ChildProcess(const std::vector<std::string>& arguments)
      : ChildProcess(arguments, DescriptorPair::sockets()) {}

  [[nodiscard]] Channel& channel() { return channel_; }
  [[nodiscard]] int pid() const { return process_.pid(); }

  void kill() const { process_.kill(); }

  /// Hangs up, and waits for the process to end, killing it after `grace`.
  Subprocess::Ending finish(transport::Clock::duration grace);

 private:
  ChildProcess(const std::vector<std::string>& arguments, DescriptorPair ends);

  Channel channel_;
  Subprocess process_;
};

/// Returns a phrase such as "was killed by signal 9 (Killed)", or nothing if the process succeeded.
std::optional<std::string> describe_failure(const Subprocess::Ending& ending);

}  // namespace psbench::bench
