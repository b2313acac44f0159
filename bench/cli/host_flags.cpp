#include "psbench/bench/cli/host_flags.h"

#include <fmt/format.h>

#include <iostream>

#include <algorithm>
#include <array>
#include "psbench/base/errors.h"
#include "psbench/base/interrupt.h"
#include "psbench/base/text_file.h"
#include "psbench/bench/control/agent.h"
#include "psbench/bench/launch/cluster_files/cluster_file.h"
#include "psbench/bench/launch/cluster_files/hosts_flag.h"
#include "psbench/bench/launch/launchers.h"
#include "psbench/bench/launch/rank.h"
#include "psbench/bench/machine/network.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/results/report/escape.h"

namespace psbench::bench {
namespace {

constexpr double kTimeForRanks = 90;  // NFS may hide a new file for a minute.
constexpr double kTimeToStartByHand = 600;
constexpr double kTimeInQueue = 3600;
constexpr std::uint64_t kMostAgents = 2ULL * kMaxTasksPerRole;

RendezvousSettings rendezvous_of(const Arguments& arguments, double default_seconds) {
  RendezvousSettings rendezvous{.folder = ".",
                                .search_paths = search_paths(),
                                .data_interface = arguments.text("interface").value_or(""),
                                .seconds = arguments.seconds("start-timeout", default_seconds, 1),
                                .say = [last = std::string()](const std::string& line) mutable {
                                  if (line != std::exchange(last, line)) std::cerr << line << "\n";
                                }};
  if (const auto place = arguments.text("meet")) rendezvous.set_place(*place);
  return rendezvous;
}

RendezvousSettings rendezvous_of(const Arguments& arguments, Rank rank) {
  const double for_ranks = arguments.seconds("timeout", kTimeForRanks, 1);
  RendezvousSettings rendezvous =
      rendezvous_of(arguments, rank.starts_together ? for_ranks : kTimeToStartByHand);
  const bool has_secret = std::getenv("PSBENCH_TOKEN") != nullptr;
  if (!has_secret) rank.tie_to(arguments.command_line);
  if (!arguments.has("meet") && !rank.rendezvous_address.empty() &&
      (has_secret || !rank.common_token.empty())) {
    rendezvous.set_place(rank.rendezvous_address, rank.common_token);
    if (!has_secret && !rank.all_here && rank.number == 0 && !arguments.has("dry-run"))
      rendezvous.say(
          "psbench: anyone who can reach this job and knows its flags can join it; set "
          "PSBENCH_TOKEN");
  }
  rendezvous.job = rank.job;
  rendezvous.all_here =
      rank.all_here && (!rendezvous.folder.empty() || rendezvous.secret_is_public);
  return rendezvous;
}

constexpr std::array kFlagsThatNameHosts{"hosts", "cluster", "connect", "condor", "agents"};

bool names_hosts(const Arguments& arguments) {
  return std::any_of(kFlagsThatNameHosts.begin(), kFlagsThatNameHosts.end(),
                     [&](const char* flag) { return arguments.has(flag); });
}

std::optional<Rank> rank_for(const Arguments& arguments) {
  const std::optional<Rank> rank = find_rank();
  return rank && rank->yields_to_flags && names_hosts(arguments) ? std::nullopt : rank;
}

std::string remote_program(const Arguments& arguments) {
  std::string program =
      arguments.text("remote-program").value_or(std::filesystem::read_symlink("/proc/self/exe"));
  if (program.empty() || program.find('\n') != std::string::npos)
    throw UsageError("--remote-program must be a path of one line");
  if (program.starts_with("~/")) program[0] = '.';  // ssh begins in the home folder.
  return program.starts_with('-') ? "./" + program : program;
}

void use_ssh(const Arguments& arguments, RunnerSettings& settings) {
  const SshSettings ssh{
      .command = arguments.text("ssh-command"),
      .program = remote_program(arguments),
      .copy = arguments.has("copy"),
      .tunnel = arguments.has("tunnel"),
      .start_seconds = arguments.seconds("start-timeout", settings.timeout_seconds, 1),
      .absences = settings.absences};
  if (ssh.command && ssh.command->find_first_not_of(" \t\n") == std::string::npos)
    throw UsageError("--ssh-command needs a command line, such as 'ssh -J gateway'");
  settings.launcher = "ssh";

  settings.tunnelled = ssh.tunnel;
  settings.launch = [ssh, hosts = settings.cluster.hosts](const AgentNeeds&) {
    return launch_over_ssh(hosts, ssh);
  };
}

void use_condor(const Arguments& arguments, RunnerSettings& settings) {
  const std::uint64_t jobs = settings.cluster.hosts.size();
  settings.launcher = "condor";
  settings.relaunches = false;  // New jobs would land on other nodes.
  RendezvousSettings rendezvous = rendezvous_of(arguments, kTimeInQueue);
  rendezvous.absences = settings.absences;
  settings.launch = [jobs, lines = arguments.all("condor-line"),
                     rendezvous](const AgentNeeds& needs) {
    return launch_on_condor(jobs, needs, lines, rendezvous);
  };
}

serving::HostAndPort server_of(const Arguments& arguments) {
  const std::string text = arguments.text("connect").value_or("");
  serving::HostAndPort server = serving::HostAndPort::parse(text, "connect");
  if (!server.host.empty() && server.port != 0) return server;
  throw UsageError(fmt::format(
      "--connect cannot be '{}': use the HOST:PORT that `psbench serve` printed", text));
}

void use_server(const Arguments& arguments, RunnerSettings& settings) {
  constexpr double kSecondsToAnswer = 10;
  const std::optional<std::string> secret = serving::secret_from_environment();
  if (!secret && !settings.dry) {
    throw UsageError(
        "--connect needs the server's secret; set PSBENCH_TOKEN as `psbench serve` printed it");
  }
  const ConnectSettings connection{server_of(arguments), secret.value_or(""),
                                   arguments.seconds("start-timeout", kSecondsToAnswer, 1)};
  settings.launcher = "serve";
  settings.cluster.roles = {.servers = {{kServerAgent}}, .workers = {{kClientAgent}}};
  settings.higher_rank_accepts = true;
  settings.launch = [connection](const AgentNeeds&) { return connect_to_server(connection); };
}

void use_rendezvous(const std::string& launcher, bool join, RendezvousSettings rendezvous,
                    RunnerSettings& settings) {
  rendezvous.absences = settings.absences;
  settings.launcher = launcher;
  settings.relaunches = false;
  settings.launch = [hosts = settings.cluster.hosts, join, rendezvous](const AgentNeeds&) {
    return await_agents(hosts, join, rendezvous);
  };
}

void check_flags_go_together(const Arguments& arguments, const std::optional<Rank>& rank) {
  std::string chosen = rank ? rank->launcher : "";
  for (const std::string flag : kFlagsThatNameHosts) {
    if (!arguments.has(flag)) continue;
    if (!chosen.empty())
      throw UsageError(fmt::format("{} and --{} both say where to run; drop one", chosen, flag));
    chosen = "--" + flag;
  }
  const auto needs = [&](const char* flag, bool met, const char* what) {
    if (arguments.has(flag) && !met) throw UsageError(fmt::format("--{} needs {}", flag, what));
  };
  for (const char* flag : {"ssh-command", "remote-program", "copy", "tunnel"})
    needs(flag, chosen == "--hosts" || chosen == "--cluster", "--hosts or --cluster");
  needs("remote-program", !arguments.has("copy"), "no --copy, which brings a program of its own");
  needs("interface", !arguments.has("tunnel"), "no --tunnel, which sends the data through ssh");
  needs("condor-line", chosen == "--condor", "--condor");
  needs("agents", arguments.has("meet"), "--meet, with a shared folder or HOST:PORT");
  needs("meet", rank || chosen == "--agents", "--agents N, or several ranks of mpirun or srun");
}

int serve(const RendezvousSettings& rendezvous, std::optional<std::uint32_t> rank) {
  // The coordinator may wait out the same timeout for a missing rank before it greets this one.
  constexpr double kSecondsToGreet = 30;
  run_agent(*connect_to_coordinator(rendezvous, rank), rendezvous.seconds + kSecondsToGreet);
  return kExitOk;
}

}  // namespace

std::vector<Flag> host_flags() {
  using Kind = Flag::Kind;
  return {
      {"timeout", "SECONDS", "A dead, frozen or stalled task fails its case within this (30)"},
      {"starting-port", "PORT",
       "Server i, or rank i, listens on PORT + i (default: any free port)"},
      {"hosts", "LIST", "Run on these hosts, by ssh: a,b or gpu[01-04], or a hostfile"},
      {"cluster", "FILE", "Read the hosts from an MPI, Nabu, AutoDist, Parallax or TF_CONFIG file"},
      {"connect", "HOST:PORT", "Run between this host and a `psbench serve`; needs PSBENCH_TOKEN"},
      {"interface", "NAME|CIDR", "The network for the data (default: the control network)"},
      {"ssh-command", "CMD", "The command to use in place of ssh, such as 'ssh -J gateway'"},
      {"remote-program", "PATH", "Where the hosts have psbench (default: where it is here)"},
      {"copy", "", "Send the program and its modules to the hosts", Kind::Switch},
      {"tunnel", "",
       "Relay tcp's data through ssh and this host, for hosts that cannot reach each other",
       Kind::Switch},
      {"condor", "N", "Run on this many HTCondor jobs"},
      {"condor-line", "LINE", "A line for the submit file, such as 'request_cpus = 8'",
       Kind::Repeated},
      {"agents", "N", "Run on this many `psbench agent`, started by hand"},
      {"meet", "FOLDER|HOST:PORT",
       "Where agents find the coordinator (default under mpirun or srun: the current folder)"},
      {"start-timeout", "SECONDS", "How long the agents may take to start"}};
}

Cluster read_cluster(const Arguments& arguments) {
  const std::optional<Rank> rank = rank_for(arguments);
  check_flags_go_together(arguments, rank);
  if (rank) return rank->cluster;
  if (const auto doubt = doubt_about_being_alone(); doubt && !names_hosts(arguments))
    std::cerr << "psbench: " << *doubt << "\n";
  for (const char* flag : {"agents", "condor"}) {
    if (arguments.has(flag))
      return {std::vector<ClusterHost>(arguments.count(flag, 0, 1, kMostAgents))};
  }
  if (arguments.has("connect")) return {{{}, {server_of(arguments).host}}};
  const auto name = arguments.text("cluster");
  const auto list = arguments.text("hosts");
  if (!name && !list) return {};
  const ClusterFile file = name ? parse_cluster_file(read_text_file(*name, kClusterFile), *name)
                                : read_hosts_flag(*list);
  for (const std::string& warning : file.warnings)
    std::cerr << "psbench: " << results::printable(warning) << "\n";
  return file.cluster;
}

RunnerSettings read_host_flags(const Arguments& arguments, const Cluster& cluster,
                               RunnerSettings settings) {
  const std::optional<Rank> rank = rank_for(arguments);
  settings.timeout_seconds = arguments.seconds("timeout", settings.timeout_seconds, 1);
  settings.starting_port =
      static_cast<std::uint16_t>(arguments.count("starting-port", 0, 1, UINT16_MAX));
  settings.interface = arguments.text("interface").value_or("");
  settings.dry = arguments.has("dry-run");
  settings.topology_file = arguments.text("topology");
  if (settings.topology_file && !settings.dry)
    throw UsageError(
        "--topology describes another machine, where nothing can be run; add --dry-run");
  if (arguments.has("interface")) check_interface(settings.interface);
  if (!cluster.hosts.empty()) settings.cluster = cluster;
  if (rank) {
    use_rendezvous(rank->launcher, true, rendezvous_of(arguments, *rank), settings);
    // Ranks outlive an mpirun that is killed.
    if (rank->launcher == "mpirun") stop_when_orphaned();
  } else if (arguments.has("agents")) {
    use_rendezvous("by hand", false, rendezvous_of(arguments, kTimeToStartByHand), settings);
  } else if (arguments.has("connect")) {
    use_server(arguments, settings);
  } else if (arguments.has("condor")) {
    use_condor(arguments, settings);
  } else if (arguments.has("hosts") || arguments.has("cluster")) {
    use_ssh(arguments, settings);
  }
  return settings;
}

TaskCounts default_counts(const Cluster& cluster) {
  TaskCounts counts;
  counts.ranks = std::clamp<std::size_t>(cluster.hosts.size(), counts.ranks, kMaxTasksPerRole);
  counts.hosts = std::clamp<std::size_t>(cluster.hosts.size(), 1, kMaxTasksPerRole);
  if (cluster.roles.complete()) {
    counts.from_roles = true;
    counts.servers = cluster.roles.servers.size();
    counts.workers = cluster.roles.workers.size();
  }
  return counts;
}

std::optional<int> serve_if_follower(const Arguments& arguments) {
  const std::optional<Rank> rank = rank_for(arguments);
  if (!rank || rank->number == 0) return std::nullopt;
  if (!rank->number || arguments.has("dry-run")) return kExitOk;
  return serve(rendezvous_of(arguments, *rank), rank->number);
}

std::optional<int> serve_before_reading_cases(const Arguments& arguments) {
  const std::optional<Rank> rank = rank_for(arguments);
  return rank && rank->launcher == "mpirun" ? serve_if_follower(arguments) : std::nullopt;
}

Command agent_command() {
  return {"agent",
          "Join a run that was started with --agents",
          {{"meet", "FOLDER|HOST:PORT", "The run's --meet; an address needs PSBENCH_TOKEN"},
           {"start-timeout", "SECONDS", "How long to wait for the run (600)"}},
          [](const Arguments& arguments) {
            const RendezvousSettings rendezvous = rendezvous_of(arguments, kTimeToStartByHand);
            if (arguments.has("meet")) return serve(rendezvous, std::nullopt);
            run_agent(*channel_to_parent(), rendezvous.seconds);
            return kExitOk;
          }};
}

}  // namespace psbench::bench
