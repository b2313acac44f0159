#include "psbench/bench/cli/host_flags.h"

#include <fmt/format.h>

#include <iostream>

#include "psbench/bench/cluster/agent.h"
#include "psbench/bench/error.h"
#include "psbench/bench/launch/launchers.h"
#include "psbench/bench/launch/rank.h"
#include "psbench/bench/layout/cluster_file.h"
#include "psbench/bench/layout/host_names.h"
#include "psbench/bench/suite/parameters.h"
#include "psbench/bench/system/interrupt.h"
#include "psbench/results/report/escape.h"
#include "psbench/results/text_file.h"

namespace psbench::bench {
namespace {

constexpr double kDefaultTimeout = 30;
constexpr double kTimeForRanks = 90;  // NFS may hide a new file for a minute.
constexpr double kTimeToStartByHand = 600;
constexpr double kTimeInQueue = 3600;
constexpr std::uint64_t kMostAgents = 2ULL * kMaxTasksPerRole;

MeetingSettings meeting_of(const Arguments& arguments, double default_seconds) {
  MeetingSettings meeting{.folder = ".",
                          .data_interface = arguments.text("interface").value_or(""),
                          .seconds = arguments.seconds("start-timeout", default_seconds, 1),
                          .say = [last = std::string()](const std::string& line) mutable {
                            if (line != std::exchange(last, line)) std::cerr << line << "\n";
                          }};
  if (const auto place = arguments.text("meet")) meeting.set_place(*place);
  return meeting;
}

MeetingSettings meeting_of(const Arguments& arguments, const Rank& rank) {
  const double for_ranks = arguments.seconds("timeout", kTimeForRanks, 1);
  MeetingSettings meeting =
      meeting_of(arguments, rank.launcher == "TF_CONFIG" ? kTimeToStartByHand : for_ranks);
  if (!arguments.has("meet") && !rank.meeting_address.empty() &&
      std::getenv("PSBENCH_TOKEN") != nullptr) {
    meeting.set_place(rank.meeting_address);
  }
  meeting.job = rank.job;
  meeting.all_here = rank.all_here && !meeting.folder.empty();
  return meeting;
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
      .start_seconds = arguments.seconds("start-timeout", settings.timeout_seconds, 1)};
  if (ssh.command && ssh.command->find_first_not_of(" \t\n") == std::string::npos)
    throw UsageError("--ssh-command needs a command line, such as 'ssh -J gateway'");
  settings.launcher = "ssh";

  settings.tunnelled = ssh.tunnel;
  settings.launch = [ssh, hosts = settings.cluster.hosts] { return launch_over_ssh(hosts, ssh); };
}

void use_condor(const Arguments& arguments, RunnerSettings& settings) {
  const std::uint64_t jobs = arguments.count("condor", 0, 1, kMostAgents);
  settings.launcher = "condor";
  settings.relaunches = false;  // New jobs would land on other nodes.
  settings.cluster.hosts.resize(jobs);
  settings.launch = [jobs, lines = arguments.all("condor-line"),
                     meeting = meeting_of(arguments, kTimeInQueue)] {
    return launch_on_condor(jobs, lines, meeting);
  };
}

void use_meeting(const std::string& launcher, bool join, const MeetingSettings& meeting,
                 RunnerSettings& settings) {
  settings.launcher = launcher;

  settings.relaunches = false;
  settings.launch = [hosts = settings.cluster.hosts, join, meeting] {
    return await_agents(hosts, join, meeting);
  };
}

void check_flags_go_together(const Arguments& arguments, const std::optional<Rank>& rank) {
  std::string chosen = rank ? rank->launcher : "";
  for (const std::string flag : {"hosts", "cluster", "condor", "agents"}) {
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

int serve(const MeetingSettings& meeting, std::optional<std::uint32_t> rank) {
  run_agent(*call_coordinator(meeting, rank), meeting.seconds);
  return kExitOk;
}

}  // namespace

std::vector<Flag> host_flags() {
  using Kind = Flag::Kind;
  return {{"timeout", "SECONDS", "A dead, frozen or stalled task fails its case within this (30)"},
          {"starting-port", "PORT", "Server i listens on PORT + i (default: any free port)"},
          {"hosts", "LIST", "Run on these hosts, by ssh"},
          {"cluster", "FILE", "The same, from an MPI, Nabu, AutoDist, Parallax or TF_CONFIG file"},
          {"interface", "NAME|CIDR", "The network for the data (default: the one for control)"},
          {"ssh-command", "CMD", "In place of ssh, such as 'ssh -J gateway'"},
          {"remote-program", "PATH", "Where the hosts have psbench (default: where it is here)"},
          {"copy", "", "Send the program and its modules to the hosts", Kind::Switch},
          {"tunnel", "", "Send tcp's data through ssh, by way of this host", Kind::Switch},
          {"condor", "N", "Run on this many HTCondor jobs"},
          {"condor-line", "LINE", "For the submit file: 'request_cpus = 8'", Kind::Repeated},
          {"agents", "N", "Run on this many `psbench agent`, started by hand"},
          {"meet", "FOLDER|HOST:PORT", "Where agents find the coordinator (for ranks: .)"},
          {"start-timeout", "SECONDS", "How long the agents may take to start"}};
}

Cluster read_cluster(const Arguments& arguments) {
  const std::optional<Rank> rank = find_rank();
  check_flags_go_together(arguments, rank);
  if (rank) return rank->cluster;
  if (const auto list = arguments.text("hosts")) return parse_host_list(*list);
  const auto name = arguments.text("cluster");
  if (!name) return {};
  const ClusterFile file = parse_cluster_file(results::read_text_file(*name), *name);
  for (const std::string& warning : file.warnings)
    std::cerr << "psbench: " << results::printable(warning) << "\n";
  return file.cluster;
}

RunnerSettings read_host_flags(const Arguments& arguments, const Cluster& cluster) {
  const std::optional<Rank> rank = find_rank();
  RunnerSettings settings{.timeout_seconds = arguments.seconds("timeout", kDefaultTimeout, 1),
                          .starting_port = static_cast<std::uint16_t>(
                              arguments.count("starting-port", 0, 1, UINT16_MAX)),
                          .interface = arguments.text("interface").value_or("")};
  if (arguments.has("interface")) check_interface(settings.interface);
  if (!cluster.hosts.empty()) settings.cluster = cluster;
  if (rank) {
    use_meeting(rank->launcher, true, meeting_of(arguments, *rank), settings);
    // Ranks outlive an mpirun that is killed.
    if (rank->launcher == "mpirun") stop_when_orphaned();
  } else if (arguments.has("agents")) {
    settings.cluster.hosts.resize(arguments.count("agents", 0, 1, kMostAgents));
    use_meeting("by hand", false, meeting_of(arguments, kTimeToStartByHand), settings);
  } else if (arguments.has("condor")) {
    use_condor(arguments, settings);
  } else if (arguments.has("hosts") || arguments.has("cluster")) {
    use_ssh(arguments, settings);
  }
  return settings;
}

Grid default_counts(const Cluster& cluster) {
  const Layout& roles = cluster.roles;
  if (!roles.complete()) return {};
  return {{"ps", {std::to_string(roles.servers.size())}},
          {"workers", {std::to_string(roles.workers.size())}}};
}

std::optional<int> serve_if_follower(const Arguments& arguments) {
  const std::optional<Rank> rank = find_rank();
  if (!rank || rank->number == 0) return std::nullopt;
  if (!rank->number || arguments.has("dry-run")) return kExitOk;
  return serve(meeting_of(arguments, *rank), rank->number);
}

Command agent_command() {
  return {"agent",
          "Lend this host to a run that has --agents",
          {{"meet", "FOLDER|HOST:PORT", "The run's --meet; an address needs PSBENCH_TOKEN"},
           {"start-timeout", "SECONDS", "How long to wait for the run (600)"}},
          [](const Arguments& arguments) {
            const MeetingSettings meeting = meeting_of(arguments, kTimeToStartByHand);
            if (arguments.has("meet")) return serve(meeting, std::nullopt);
            run_agent(*channel_to_parent(), meeting.seconds);
            return kExitOk;
          }};
}

}  // namespace psbench::bench
