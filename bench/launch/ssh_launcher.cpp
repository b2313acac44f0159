#include <fmt/format.h>

#include <deque>
#include <map>

#include "psbench/base/interrupt.h"
#include "psbench/bench/launch/cluster_files/host_names.h"
#include "psbench/bench/launch/launchers.h"
#include "psbench/bench/launch/ssh_session.h"
#include "psbench/bench/system/scratch_folder.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench {
namespace {

// The destructor closes every session before it waits for any, so that they end in parallel.
class Sessions : public std::deque<SshSession> {
 public:
  ~Sessions() {
    for (SshSession& session : *this) session.hang_up();
    const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(300);
    for (SshSession& session : *this) session.finish(deadline);
  }
};

// The connecting host forwards a port to a Unix socket here, which is forwarded on to the listener.
// Only the second leg changes with each repetition's port, so forwardings do not pile up.
class SshTunnel final : public Tunnel {
 public:
  explicit SshTunnel(Sessions& sessions) : sessions_(sessions) {}

  [[nodiscard]] std::string control_socket(std::size_t agent) const {
    return folder_.path() / fmt::format("ssh{}", agent);
  }

  std::uint16_t open(std::size_t from, std::size_t to, std::uint32_t listener,
                     std::uint16_t port) override {
    const std::string relay = folder_.path() / fmt::format("task{}", listener);
    const Leg leg{to, fmt::format("{}:127.0.0.1:{}", relay, port)};
    if (Leg& current = to_listener_[listener]; current != leg) {
      if (!current.second.empty())
        sessions_[current.first].request({"-O", "cancel", "-L", current.second});
      std::filesystem::remove(relay);
      sessions_[to].request({"-O", "forward", "-L", leg.second});
      current = leg;
    }
    std::uint16_t& entrance = entrances_[{from, listener}];
    // Without the address, sshd may pick a port that is free on ::1 but that a task uses on IPv4.
    if (entrance == 0) {
      entrance =
          parse_port(sessions_[from].request({"-O", "forward", "-R", "127.0.0.1:0:" + relay}));
    }
    return entrance;
  }

 private:
  using Leg = std::pair<std::size_t, std::string>;

  Sessions& sessions_;
  // A socket's path must be short, and ssh gives ':' and '%' in it a meaning.
  ScratchFolder folder_{"/tmp"};
  std::map<std::uint32_t, Leg> to_listener_;
  std::map<std::pair<std::size_t, std::uint32_t>, std::uint16_t> entrances_;
};

class SshAgents final : public Agents {
 public:
  SshAgents(const std::vector<ClusterHost>& hosts, const SshSettings& settings)
      : settings_(settings), copy_(settings.copy ? std::optional(ProgramCopy()) : std::nullopt) {
    // This many parallel logins hide the RTT, and still let each finish before its timeout.
    constexpr std::size_t kAtOnce = 64;
    if (settings.tunnel) tunnel_.emplace(sessions_);
    std::vector<SshSession*> starting;
    while (sessions_.size() < hosts.size() || !starting.empty()) {
      for (std::size_t next = sessions_.size(); next < hosts.size() && starting.size() < kAtOnce;
           ++next) {
        starting.push_back(&sessions_.emplace_back(hosts[next], settings_,
                                                   copy_ ? &*copy_ : nullptr,
                                                   tunnel_ ? tunnel_->control_socket(next) : ""));
      }
      std::vector<pollfd> awaited;
      for (const SshSession* session : starting) awaited.push_back(session->awaited());
      ::poll(awaited.data(), awaited.size(), protocol::kHeartbeatInterval.count());
      throw_if_interrupted();
      std::erase_if(starting, [this](SshSession* session) { return advance_session(*session); });
    }
  }

  std::vector<AgentConnection> connections() override {
    std::vector<AgentConnection> all;
    for (const SshSession& session : sessions_)
      all.push_back({session.channel(), session.host().name, "", absences_[&session]});
    return all;
  }

  std::string exit_reason(std::size_t agent) override { return sessions_[agent].exit_reason(); }
  Tunnel* tunnel() override { return tunnel_ ? &*tunnel_ : nullptr; }

 private:
  // Advances the session. Returns true once its agent is starting, or it has been given up.
  bool advance_session(SshSession& session) {
    try {
      session.advance();
      return session.channel() != nullptr;
    } catch (const LaunchFailure& failure) {
      if (settings_.absences == Absences::Fail) throw;
      absences_[&session] = failure.what();
      session.hang_up();
      return true;
    }
  }

  SshSettings settings_;
  std::optional<ProgramCopy> copy_;
  std::map<const SshSession*, std::string> absences_;
  Sessions sessions_;
  std::optional<SshTunnel> tunnel_;
};

}  // namespace

std::unique_ptr<Agents> launch_over_ssh(const std::vector<ClusterHost>& hosts,
                                        const SshSettings& settings) {
  return std::make_unique<SshAgents>(hosts, settings);
}

}  // namespace psbench::bench
