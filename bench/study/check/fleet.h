#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "psbench/bench/study/case_plan.h"
#include "psbench/bench/study/check/fabric.h"
#include "psbench/bench/study/runner.h"

namespace psbench::bench {

/// Something failed on most hosts, which points at psbench or its flags rather than at any host.
struct CheckFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The hosts of a check, each with the first agent on it.
class Fleet {
 public:
  /// The runner must have started. Throws UsageError and LaunchFailure.
  explicit Fleet(Runner& runner);

  [[nodiscard]] Coordinator& coordinator() const { return coordinator_; }
  /// The hosts' names, as the user or the scheduler spells them.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] std::size_t agent_of(std::uint32_t host) const { return agents_[host]; }
  [[nodiscard]] const AgentInfo& info_of(std::uint32_t host) const {
    return coordinator_.agent_infos()[agents_[host]];
  }
  [[nodiscard]] const std::optional<std::string>& loss_of(std::uint32_t host) const {
    return coordinator_.loss_of(agents_[host]);
  }
  [[nodiscard]] std::vector<std::uint32_t> present() const;

  /// Probes the transport, with one answer for each agent. Where the probe keeps failing, the
  /// transport is unavailable; if that is so on most hosts, this throws CheckFailure.
  std::vector<protocol::Probed> probe(const CaseSpec& spec);

  /// Notes the tasks that crashed after their work was done.
  void note_late_crashes();
  /// Returns each host's crashes outside any measurement since the last call.
  std::map<std::uint32_t, HostEvents> take_crashes() { return std::exchange(crashes_, {}); }

 private:
  void use_scheduler_names();
  std::map<std::uint32_t, RunFailure> take_failures();

  Coordinator& coordinator_;
  std::vector<std::size_t> agents_;
  std::vector<std::string> names_;
  std::map<std::uint32_t, HostEvents> crashes_;
};

}  // namespace psbench::bench
