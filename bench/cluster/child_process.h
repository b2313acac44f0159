#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/cluster/channel.h"

namespace psbench::bench {

/// A fresh psbench process, with a channel as its standard input. It cannot outlive this
/// object, nor the thread that made it, even if that is killed.
class ChildProcess {
 public:
  explicit ChildProcess(const std::vector<std::string>& arguments);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  [[nodiscard]] Channel& channel() const { return *channel_; }

  void kill() const;

  /// Waits for the process to end, killing it after `grace`. Returns how, unless it succeeded.
  std::optional<std::string> finish(std::chrono::milliseconds grace);

  /// Whether finish() found that it had called abort().
  [[nodiscard]] bool aborted() const { return aborted_; }

 private:
  pid_t pid_ = 0;
  bool aborted_ = false;
  std::unique_ptr<Channel> channel_;
};

}  // namespace psbench::bench
