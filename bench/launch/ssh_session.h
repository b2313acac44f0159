#pragma once

#include <poll.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "psbench/bench/launch/launchers.h"
#include "psbench/bench/launch/program_copy.h"
#include "psbench/bench/system/subprocess.h"

namespace psbench::bench {

/// One ssh process, and the agent at its remote end.
class SshSession {
 public:
  /// `copy` may be null, and must stay valid until channel() is set. With a `control_socket`, ssh
  /// accepts requests on it.
  SshSession(ClusterHost host, const SshSettings& settings, ProgramCopy* copy,
             std::string control_socket);

  /// The poll() event that advance() is waiting for.
  [[nodiscard]] pollfd awaited() const;
  /// Sends and receives what it can of the start-up exchange. Throws LaunchFailure.
  void advance();
  /// It is null until the agent is starting.
  [[nodiscard]] Channel* channel() const { return channel_.get(); }

  [[nodiscard]] const ClusterHost& host() const { return host_; }
  /// What ssh or the far end wrote before it ended, and the likely fix.
  std::string exit_reason();

  /// Sends the running ssh a control command, as `ssh -O` does, and returns what it printed.
  std::string request(const std::vector<std::string>& arguments);

  void hang_up();
  void finish(transport::Clock::time_point deadline) { process_->finish(deadline); }

 private:
  void start();
  [[nodiscard]] std::vector<std::string> command_words() const;
  [[noreturn]] void fail(const std::string& why) const;

  ClusterHost host_;
  const SshSettings& settings_;
  std::string control_socket_;
  std::string variables_;
  ProgramCopy* copy_;
  std::string_view unsent_files_;
  int retries_ = 0;
  std::string received_;
  transport::Clock::time_point deadline_;
  transport::FileDescriptor socket_;
  transport::FileDescriptor errors_;
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<Subprocess> process_;
};

}  // namespace psbench::bench
