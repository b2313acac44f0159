#include <fmt/format.h>

#include <deque>
#include <map>

#include "psbench/bench/launch/launchers.h"
#include "psbench/bench/launch/ssh_session.h"
#include "psbench/bench/layout/host_names.h"
#include "psbench/bench/system/interrupt.h"
#include "psbench/bench/system/scratch_folder.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench {
namespace {

// Hangs up on all before it waits for any.
class Sessions : public std::deque<SshSession> {
 public:
  ~Sessions() {
    for (SshSession& session : *this) session.hang_up();
    const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(300);
    for (SshSession& session : *this) session.finish(deadline);
  }
};

// A worker's host forwards a port to a Unix socket here, which is forwarded on to the server.
// Only the second leg changes with each repetition's port, so forwardings do not pile up.
class SshTunnel final : public Tunnel {
 public:
  explicit SshTunnel(Sessions& sessions) : sessions_(sessions) {}

  [[nodiscard]] std::string control_socket(std::size_t agent) const {
    return folder_.path() / fmt::format("ssh{}", agent);
  }

  std::uint16_t open(std::size_t from, std::size_t to, std::uint32_t server,
                     std::uint16_t port) override {
    const std::string relay = folder_.path() / fmt::format("ps{}", server);
    const Leg leg{to, fmt::format("{}:127.0.0.1:{}", relay, port)};
    if (Leg& current = to_server_[server]; current != leg) {
      if (!current.second.empty())
        sessions_[current.first].request({"-O", "cancel", "-L", current.second});
      std::filesystem::remove(relay);
      sessions_[to].request({"-O", "forward", "-L", leg.second});
      current = leg;
    }
    std::uint16_t& entrance = entrances_[{from, server}];
    if (entrance == 0)
      entrance = parse_port(sessions_[from].request({"-O", "forward", "-R", "0:" + relay}));
    return entrance;
  }

 private:
  using Leg = std::pair<std::size_t, std::string>;

  Sessions& sessions_;
  // A socket's path must be short, and ssh gives ':' and '%' in it a meaning.
  ScratchFolder folder_{"/tmp"};
  std::map<std::uint32_t, Leg> to_server_;
  std::map<std::pair<std::size_t, std::uint32_t>, std::uint16_t> entrances_;
};

class SshAgents final : public Agents {
 public:
  SshAgents(const std::vector<ClusterHost>& hosts, const SshSettings& settings)
      : settings_(settings), files_(settings.copy ? pack_program() : "") {
    // Enough to hide the round trips, and few enough for each to log in within its time.
    constexpr std::size_t kAtOnce = 64;
    if (settings.tunnel) tunnel_.emplace(sessions_);
    std::vector<SshSession*> starting;
    while (sessions_.size() < hosts.size() || !starting.empty()) {
      for (std::size_t next = sessions_.size(); next < hosts.size() && starting.size() < kAtOnce;
           ++next) {
        starting.push_back(&sessions_.emplace_back(hosts[next], settings_, files_,
                                                   tunnel_ ? tunnel_->control_socket(next) : ""));
      }
      std::vector<pollfd> awaited;
      for (const SshSession* session : starting) awaited.push_back(session->awaited());
      ::poll(awaited.data(), awaited.size(), protocol::kBeatInterval.count());
      throw_if_interrupted();
      for (SshSession* session : starting) session->advance();
      std::erase_if(starting, [](const SshSession* each) { return each->channel() != nullptr; });
    }
  }

  std::vector<AgentLine> lines() override {
    std::vector<AgentLine> all;
    for (const SshSession& session : sessions_)
      all.push_back({session.channel(), session.host().name});
    return all;
  }

  std::string last_words(std::size_t agent) override { return sessions_[agent].last_words(); }
  Tunnel* tunnel() override { return tunnel_ ? &*tunnel_ : nullptr; }

 private:
  SshSettings settings_;
  std::string files_;
  Sessions sessions_;
  std::optional<SshTunnel> tunnel_;
};

}  // namespace

std::unique_ptr<Agents> launch_over_ssh(const std::vector<ClusterHost>& hosts,
                                        const SshSettings& settings) {
  return std::make_unique<SshAgents>(hosts, settings);
}

}  // namespace psbench::bench
