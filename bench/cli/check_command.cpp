#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/lexical_cast/try_lexical_convert.hpp>
#include <cmath>
#include <iostream>

#include "psbench/base/errors.h"
#include "psbench/base/interrupt.h"
#include "psbench/base/text.h"
#include "psbench/base/text_file.h"
#include "psbench/bench/cli/check_outputs.h"
#include "psbench/bench/cli/help.h"
#include "psbench/bench/cli/host_flags.h"
#include "psbench/bench/cli/measuring.h"
#include "psbench/bench/cli/progress.h"
#include "psbench/bench/cli/retest.h"
#include "psbench/bench/cli/verdict.h"
#include "psbench/bench/study/check/congestion.h"
#include "psbench/bench/study/check/fleet_check.h"
#include "psbench/results/analysis/fleet_changes.h"

namespace psbench::bench {
namespace {

// The timeout is short, because each bad host may use it up several times.
constexpr double kCheckTimeout = 10;

double read_ratio(const std::string& text) {
  const std::vector<std::string> parts =
      split_trimmed(text.find(':') == std::string::npos ? text + ":1" : text, ':');
  double down = 0;
  double up = 0;
  if (parts.size() == 2 && boost::conversion::try_lexical_convert(parts[0], down) &&
      boost::conversion::try_lexical_convert(parts[1], up) && up > 0 && down >= up &&
      std::isfinite(down))
    return down / up;
  throw UsageError(
      fmt::format("--oversubscription cannot be '{}': give the hosts' bandwidth to the uplinks', "
                  "such as 3:1 or 3",
                  text));
}

CheckLimits read_limits(const Arguments& arguments) {
  CheckLimits limits{.tolerance = arguments.share("tolerance", CheckLimits().tolerance)};
  if (const auto text = arguments.text("min-rate")) {
    limits.min_mb_per_s = parse_rate(*text);
    if (!limits.min_mb_per_s)
      throw UsageError(fmt::format(
          "--min-rate cannot be '{}': use a rate with its unit, such as 90Gbit or 11GB/s", *text));
  }
  if (const auto seconds = arguments.latency("max-latency")) limits.max_latency_us = *seconds * 1e6;
  if (const auto text = arguments.text("oversubscription"))
    limits.oversubscription = read_ratio(*text);
  return limits;
}

CheckSettings read_check_flags(Arguments& arguments) {
  const CaseChoice choice = read_one_case(arguments, {});
  CheckSettings settings{
      .spec = choice.cases.front(),
      .chooses_transport =
          !choice.given_keys.contains("transport") && choice.cases.front().options.empty(),
      .chooses_size = !choice.given_keys.contains("data-mb"),
      .quick = arguments.has("quick"),
      .limits = read_limits(arguments),
      .times = {arguments.seconds("min-time", TrafficTimes().bulk_seconds, 0.01)}};
  settings.limits.packets_for_a_pass = settings.times.packets_for_a_pass();
  if (transport::find_transport(settings.spec.transport).describe().one_host_only) {
    throw UsageError(
        fmt::format("{} cannot join two hosts; drop --transport, and the best that can is taken",
                    settings.spec.transport));
  }
  if (arguments.has("tunnel") && !transport::find_traits(settings.spec.transport).can_tunnel)
    throw UsageError(fmt::format("ssh cannot forward {}; drop --tunnel or --transport",
                                 settings.spec.transport));
  if (const auto list = arguments.text("interface"))
    settings.interfaces = split_trimmed(*list, ',');
  for (const std::string& name : settings.interfaces) check_interface(name);
  if (const auto file = arguments.text("switches"))
    settings.cabling = parse_cabling(read_text_file(*file, kSwitchesFile), *file);
  return settings;
}

// A check can be resumed only if these facts are unchanged.
results::Facts method_of(const CheckSettings& settings) {
  CaseSpec spec = settings.spec;
  spec.transport = CaseSpec().transport;  // It may be chosen later, and is compared then.
  return {{results::kCheckFlagsFact, fmt::format("{}", fmt::join(flags_for(spec, {}), " "))},
          {"check_min_time", fmt::format("{}", settings.times.bulk_seconds)}};
}

int show_plan(const CheckSettings& settings, std::uint32_t hosts) {
  const auto [rounds, pairs] = schedule_size(hosts, settings.quick);
  const TrafficTimes& times = settings.times;
  const double seconds = static_cast<double>(rounds) *
                             (times.seconds_of(Traffic::Pings) + times.seconds_of(Traffic::Bulk)) +
                         kLoadPairings * times.seconds_of(Traffic::Load);
  print(results::wrap(fmt::format(
      "On each rail of {} hosts: {} ordered pairs in {} rounds, and {} pairings under load. They "
      "are timed for up to {:.0f} s in all; starting the tasks{} and retesting suspects come on "
      "top.",
      hosts, pairs, rounds, kLoadPairings, seconds,
      settings.cabling ? ", loading each uplink" : "")));
  return kExitOk;
}

int conduct_check(Runner& runner, CheckSettings settings, CheckOutputs& outputs,
                  results::Document& document) {
  const std::optional<results::Check> earlier = outputs.earlier_check(document.context);
  const auto stop = [&](const std::exception& error, int status) {
    document.error = error.what();
    return status;
  };
  Progress progress;
  settings.stepped = [&](std::uint64_t done, std::uint64_t total, const std::string& activity) {
    outputs.note_change(document);
    progress.update(done, total, activity);
  };
  catch_interrupts();
  try {
    check_fleet(runner, settings, earlier, document);
  } catch (const Interrupted& error) {
    return stop(error, kExitInterrupted);
  } catch (const transport::Unavailable& error) {
    return stop(error, kExitUnavailable);
  } catch (const UsageError&) {
    throw;
  } catch (const std::runtime_error& error) {
    return stop(error, kExitFailed);
  }
  if (document.findings && !document.findings->empty()) return kExitFindings;
  return document.check && document.check->unchecked.empty() ? kExitOk : kExitFailed;
}

int run_check(Arguments arguments) {
  const Cluster cluster = read_cluster(arguments);
  if (const auto status = serve_before_reading_cases(arguments)) return *status;
  if (cluster.hosts.size() < 2)
    throw UsageError(
        "a check needs two hosts or more; name them with --hosts or --cluster, or start it with "
        "srun, mpirun or torchrun");
  const CheckSettings settings = read_check_flags(arguments);
  if (const auto status = serve_if_follower(arguments)) return *status;
  const Arguments as_given = arguments;
  arguments.given.erase("interface");  // A host that lacks it is a finding, and no error.
  // A host that is slow to log in to would be blamed, so a short --timeout does not apply to that.
  if ((arguments.has("hosts") || arguments.has("cluster")) && !arguments.has("start-timeout") &&
      arguments.seconds("timeout", kCheckTimeout, 1) < kCheckTimeout)
    arguments.given["start-timeout"] = {fmt::format("{}", kCheckTimeout)};
  Runner runner(read_host_flags(
      arguments, cluster, {.timeout_seconds = kCheckTimeout, .absences = Absences::Tolerate}));
  CheckOutputs outputs(arguments);
  if (arguments.has("dry-run")) return show_plan(settings, cluster.hosts.size());

  results::Document document{.context = make_context(arguments)};
  document.context.sweep = method_of(settings);
  document.context.launcher = runner.settings().launcher;
  const int status = conduct_check(runner, settings, outputs, document);
  add_retest_commands(as_given, cluster, document);
  outputs.finish(document);
  if (document.error) std::cerr << "psbench: " << results::printable(*document.error) << "\n";
  return status;
}

}  // namespace

Command check_command() {
  using Kind = Flag::Kind;
  constexpr std::array kCaseFlags{"transport", "size", "data-mb", "chunk",   "op", "pin",
                                  "memory",    "gpus", "wait",    "threads", "set"};
  std::vector<Flag> flags{
      {"quick", "", "Test each host with three others, instead of all", Kind::Switch},
      {"min-rate", "RATE", "A pair below this is slow, such as 90Gbit or 11GB/s"},
      {"max-latency", "TIME",
       "A pair whose small messages have a longer RTT is a finding, such as 10us"},
      {"tolerance", "PERCENT", "How far below the healthy rate a pair may be (15%)"},
      {"switches", "FILE",
       "Which host is on which switch: topology.conf, ibnetdiscover's output or CSV"},
      {"oversubscription", "RATIO", "The fabric's oversubscription by design, such as 3:1"},
      {"bad-hosts", "FILE", "Write the hosts at fault there, for sbatch --exclude"},
      {"out", "FILE", "Write the results there, as JSON or as its ending says; may be repeated",
       Kind::Repeated},
      format_flag(results::format_names<results::CheckReport>(), "json"),
      {"resume", "", "Keep the pairs of the unfinished check in --out", Kind::Switch},
      {"min-time", "TIME", "How long each pair's rate is timed (0.3 s)"},
      {"label", "TEXT", "Names this run in reports"},
      {"dry-run", "", "Show the plan, and start nothing", Kind::Switch}};
  for (const Flag& flag : case_flags(false)) {
    if (std::find(kCaseFlags.begin(), kCaseFlags.end(), flag.name) != kCaseFlags.end())
      flags.push_back(flag);
  }
  for (const Flag& flag : in_group(help_group::kHosts, host_flags())) {
    if (flag.name != "starting-port" && flag.name != "connect") flags.push_back(flag);
  }
  const std::map<std::string, std::string> own_help{
      {"transport", "A transport that works between hosts (default: the best that all have)"},
      {"size",
       "The size of the vector that each pair sends repeatedly (default: chosen by the rate)"},
      {"data-mb", "The --size in 10^6 bytes"},
      {"interface", "The networks to check, separated by commas (default: all)"},
      {"timeout", "How long to wait for a dead or stalled host (10)"}};
  for (Flag& flag : flags) {
    if (own_help.contains(flag.name)) flag.help = own_help.at(flag.name);
  }
  return {"check", "Test every pair of hosts, and name those at fault", flags, run_check};
}

}  // namespace psbench::bench
