#include "psbench/bench/study/check/rail_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/bench/study/check/healthy_rate.h"
#include "psbench/bench/study/check/switches/uplink_load.h"
#include "psbench/results/report/check_findings.h"
#include "psbench/results/report/page.h"

namespace psbench::bench {
namespace {

using results::PairFigures;

// Several passes are needed: a host that recovers has pairs to catch up on, and may fail again.
constexpr int kMostPasses = 4;
// Half of the hosts may be dead, so the first rounds may fail in every pair.
constexpr int kRoundsToFindAWorkingPair = 8;
// With the first stall, that makes the three partners that it takes to blame a host.
constexpr int kRetestsAfterAStall = 2;
// The retest budget for suspects that mostly prove good, such as those with loss on a full link.
constexpr std::size_t kSmallRetestBudget = 4;

class RailCheck {
 public:
  RailCheck(Ledger& ledger, const SwitchTree& switches, const std::vector<Pairing>& rounds,
            const CheckLimits& limits, const std::function<void(const char*)>& stepped)
      : ledger_(ledger),
        rounds_(rounds),
        limits_(limits),
        stepped_(stepped),
        // With this budget, retesting single pairs takes about as long as the rounds did.
        retest_budget_(std::max<std::size_t>(128, 2 * rounds.size())),
        finder_(ledger, switches),
        healthy_rate_(ledger, limits),
        uplinks_(ledger, switches, finder_, limits),
        extra_rounds_(switches.rounds()),
        outcome_{.switches = switches} {}

  RailOutcome run() {
    check_pairs_alone(true);
    const std::size_t failures = ledger_.record().failures.size();
    const LoadOutcome load = load_fabric(
        ledger_, finder_, healthy_mb_per_s_, limits_,
        [this](Pairing pairs) { return uplinks_.take_what_fits(pairs, false); },
        [this] { stepped_("all hosts at once"); });
    if (ledger_.record().failures.size() > failures) check_pairs_alone(false);
    Instability instability = find_instability(ledger_, finder_);
    outcome_.faults = finder_.faults();
    results::append(outcome_.faults, instability.faults);
    outcome_.doubts = std::move(instability.doubts);
    outcome_.notes = std::move(instability.notes);
    for (const Congestion& each : uplinks_.findings()) judge(each);
    if (load.congestion) judge(*load.congestion);
    doubt_pairs();
    doubt_hosts_without_partners();
    doubt_the_healthy_rate();
    doubt(
        load.short_of_cpu,
        "With all hosts sending, some pairs were slow while their hosts were short of CPU time, so "
        "congestion could not be judged. Check when the hosts are idle, or raise --tolerance.");
    doubt(load.unmeasured,
          "With all hosts sending, some pairs could not be timed, so congestion could not be "
          "judged.");
    doubt(uplinks_.unjudged(),
          "Their switch's uplink could not be judged, because its pairs could not be timed or were "
          "short of CPU time. Check when the hosts are idle.");
    compare_with_the_ports();
    return outcome_;
  }

 private:
  void judge(Congestion congestion) {
    const auto figure = [&](const char* key) {
      return results::counter_or_zero(congestion.evidence, key);
    };
    const bool below_min_rate =
        !congestion.uplinks.empty() && figure("uplink_mb_per_s") < limits_.min_mb_per_s;
    if (limits_.oversubscription)
      congestion.evidence["max_oversubscription"] = *limits_.oversubscription;
    congestion.is_by_design = !below_min_rate && limits_.allows(figure("oversubscription"));
    outcome_.congestion.push_back(std::move(congestion));
  }

  // Hosts that are all equally slow stand out only against their ports. If the CPUs were busy, the
  // rate says nothing of the network.
  void compare_with_the_ports() {
    constexpr double kFarBelow = 0.5;
    constexpr double kIdle = 0.5;
    const double least = kFarBelow * limits_.port_mb_per_s.value_or(0);
    if (limits_.min_mb_per_s || healthy_mb_per_s_ == 0 || healthy_mb_per_s_ >= least) return;
    const Pair best = std::ranges::max(ledger_.pairs(), {}, [this](Pair pair) {
      return std::pair(ledger_.has(pair), ledger_.find(pair)->mb_per_s);
    });
    if (!ledger_.has(best)) return;
    const PairFigures alone = ledger_.retest(best, Traffic::Bulk);
    if (!alone.mb_per_s || rate_ceiling(alone) >= least) return;
    if (alone.busy_share.value_or(1) >= kIdle) {
      return outcome_.notes.push_back(fmt::format(
          "the CPUs held the pairs to {} of their ports' {}, so a fault above that would not show",
          results::format_bit_rate(healthy_mb_per_s_),
          results::format_bit_rate(least / kFarBelow)));
    }
    outcome_.faults.push_back({.kind = results::kind::kSlow,
                               .evidence = {{"mb_per_s", *alone.mb_per_s},
                                            {"port_mb_per_s", least / kFarBelow},
                                            {"busy_share", alone.busy_share.value_or(0)}}});
  }

  void check_pairs_alone(bool shows_progress) {
    for (int pass = 0; pass < kMostPasses; ++pass) {
      measure_rounds(rounds_, shows_progress && pass == 0);
      measure_rounds(extra_rounds_, false);
      if (settle_failures() && pass + 1 < kMostPasses) continue;
      const std::size_t failures = ledger_.record().failures.size();
      examine_figures();
      const bool failed = ledger_.record().failures.size() > failures;
      if (failed) settle_failures();
      if (!add_rounds_for_hosts_without_partners() && !failed) return;
    }
  }

  [[nodiscard]] bool needs_measuring(Pair pair) const {
    const PairFigures* entry = ledger_.find(pair);
    if (entry != nullptr &&
        (entry->corrupt || (entry->mb_per_s && entry->latency_us && !entry->failure)))
      return false;
    return ledger_.has(pair) && !finder_.explains(pair, results::kind::kUnreachable);
  }

  void measure_rounds(const std::vector<Pairing>& rounds, bool shows_progress) {
    int failed_rounds = 0;
    std::set<Pair> stalled;
    for (Pairing round : rounds) {
      // Skip a pair whose reverse stalled: a connection needs both, and a try may cost a timeout.
      std::erase_if(round, [&](Pair pair) {
        return !needs_measuring(pair) || stalled.contains(pair.reversed());
      });
      if (!ledger_.measure_round(round, limits_.packets_for_a_pass)) ++failed_rounds;
      for (const Pair pair : round) {
        if (const PairFigures* entry = ledger_.find(pair); entry != nullptr && entry->stalled)
          stalled.insert(pair);
      }
      // Investigate now, or a bad host would hold up every round, and a short outage would be over.
      if (failed_rounds >= (ledger_.has_any_rate() ? 1 : kRoundsToFindAWorkingPair)) {
        for (int i = 0; i < kRetestsAfterAStall; ++i) retest_hosts_that_stalled();
        investigate_failures();
        failed_rounds = 0;
      }
      if (shows_progress) stepped_("each pair alone");
    }
  }

  // All are retested in one launch, since a short outage would end before each host had its turn.
  void retest_hosts_that_stalled() {
    std::vector<std::uint32_t> stalled;
    std::vector<std::uint32_t> working;
    for (const std::uint32_t host : ledger_.present_hosts()) {
      if (!finder_.blames(host)) (ledger_.may_be_down(host) ? stalled : working).push_back(host);
    }
    Pairing pairs;
    for (const std::uint32_t host : stalled) {
      const auto partner = std::find_if(working.begin(), working.end(), [&](std::uint32_t other) {
        return !ledger_.has_stalled({host, other});
      });
      if (partner == working.end()) continue;
      pairs.push_back({host, *partner});
      working.erase(partner);
    }
    ledger_.retest(pairs, Traffic::Reach);
  }

  void investigate_failures() {
    finder_.investigate(unreachable_symptom());
    finder_.investigate(corrupt_symptom());
  }

  // Returns whether something that had failed works again.
  bool settle_failures() {
    investigate_failures();
    return finder_.confirm_unreachable();
  }

  void examine_figures() {
    finder_.investigate(lossy_symptom(ledger_, limits_), retest_budget_);
    finder_.investigate(full_rate_loss_symptom(ledger_), kSmallRetestBudget);
    // Retests without other traffic may show that healthy hosts reach more than in their rounds.
    double healthy = healthy_rate_.settle();
    uplinks_.measure(healthy_rate_);
    uplinks_.retest_suspects(slow_symptom(healthy, limits_));
    do {
      healthy_mb_per_s_ = healthy;
      finder_.investigate(slow_symptom(healthy, limits_), retest_budget_);
      healthy = healthy_rate_.estimate();
    } while ((1 - limits_.tolerance / 3) * healthy > healthy_mb_per_s_);
    if (healthy_mb_per_s_ > 0) ledger_.set_healthy_rate(healthy_mb_per_s_);
    latency_ = latency_symptom(ledger_, limits_);
    finder_.investigate(latency_, retest_budget_);
    Symptom unsampled = unsampled_loss_symptom(ledger_, limits_);
    unsampled.suspicion = [this, suspicion = unsampled.suspicion](Pair pair, const auto& entry) {
      return suspicion(pair, entry) > 0 && !finder_.covers(pair) ? 1 : 0;
    };
    finder_.investigate(unsampled, retest_budget_);
    // Retests may have lost packets themselves.
    for (int again = 0; again < 2; ++again)
      finder_.investigate(lossy_symptom(ledger_, limits_), kSmallRetestBudget);
  }

  // The hosts without a fault of their own whose every pair in one direction has a faulty partner.
  [[nodiscard]] std::vector<std::uint32_t> hosts_without_partners() const {
    std::vector<bool> sends(ledger_.hosts().size());
    std::vector<bool> receives = sends;
    for (std::size_t i = 0; const Pair pair : ledger_.pairs()) {
      const PairFigures& entry = ledger_.record().pairs[i++];
      if ((sends[pair.from] && receives[pair.to]) || (!entry.mb_per_s && !entry.unmeasured) ||
          finder_.explains(pair, results::kind::kSlow))
        continue;
      sends[pair.from] = receives[pair.to] = true;
    }
    std::vector<std::uint32_t> hosts = ledger_.present_hosts();
    std::erase_if(hosts, [&](std::uint32_t host) {
      return (sends[host] && receives[host]) || finder_.blames(host);
    });
    return hosts;
  }

  // With --quick, all three partners of a host may be faulty.
  bool add_rounds_for_hosts_without_partners() {
    const std::size_t before = extra_rounds_.size();
    const std::vector<std::uint32_t> unpaired = hosts_without_partners();
    for (const std::uint32_t host : unpaired) {
      for (const std::uint32_t partner : ledger_.present_hosts()) {
        const Pair pair{host, partner};
        if (partner == host || std::binary_search(unpaired.begin(), unpaired.end(), partner) ||
            finder_.covers(pair) || !(needs_measuring(pair) || needs_measuring(pair.reversed())))
          continue;
        extra_rounds_.insert(extra_rounds_.end(), {Pairing{pair}, Pairing{pair.reversed()}});
        break;
      }
    }
    return extra_rounds_.size() > before;
  }

  void doubt(std::set<std::uint32_t> hosts, const std::string& sentence) {
    if (!hosts.empty()) outcome_.doubts.push_back({std::move(hosts), sentence});
  }

  // Returns the rest of a sentence that begins "3 pairs ...", or "" if the pair has passed.
  [[nodiscard]] std::string why_unchecked(Pair pair, const std::vector<Symptom>& symptoms) const {
    const PairFigures* entry = ledger_.find(pair);
    if (entry != nullptr && entry->unmeasured)
      return "could not be measured: " + *entry->unmeasured;
    if (entry == nullptr || entry->failure || !entry->mb_per_s || !entry->latency_us)
      return "could not be measured, because failures kept coming and going";
    if (!entry->loss) return "could not be checked for loss, because no packet counters were found";
    for (const Symptom& symptom : symptoms) {
      if (!finder_.is_open(pair, symptom)) continue;
      if (symptom.kind == results::kind::kLossy)
        return "sent too few packets to be cleared of loss. Raise --min-time";
      return fmt::format(
          "had a {} that retests did not confirm or clear, for lack of CPU time or because there "
          "were too many such pairs. Check when the hosts are idle, or fewer at a time",
          symptom.kind == results::kind::kSlow ? "low rate" : "long round trip");
    }
    return "";
  }

  void doubt_pairs() {
    const std::vector symptoms{slow_symptom(healthy_mb_per_s_, limits_), latency_,
                               lossy_symptom(ledger_, limits_),
                               unsampled_loss_symptom(ledger_, limits_)};
    std::map<std::string, Pairing> by_reason;
    for (const Pairing& round : rounds_) {
      for (const Pair pair : round) {
        const std::string reason = why_unchecked(pair, symptoms);
        if (!reason.empty() && !finder_.covers(pair)) by_reason[reason].push_back(pair);
      }
    }
    for (const auto& [reason, pairs] : by_reason) {
      std::set<std::uint32_t> hosts;
      for (const Pair pair : pairs) hosts.insert({pair.from, pair.to});
      doubt(hosts,
            fmt::format("{} pair{} {}.", pairs.size(), pairs.size() == 1 ? "" : "s", reason));
    }
  }

  void doubt_hosts_without_partners() {
    std::set<std::uint32_t> hosts;
    for (const std::uint32_t host : hosts_without_partners()) hosts.insert(host);
    for (const Fault& fault : outcome_.faults) {
      if (!fault.from && !fault.to) return;
      for (const auto& end : {fault.from, fault.to}) {
        if (end) hosts.erase(*end);
      }
    }
    doubt(hosts, "No healthy partner was left to measure with.");
  }

  void doubt_the_healthy_rate() {
    if (limits_.min_mb_per_s) return;  // The user has said what is fast enough.
    const std::vector<std::uint32_t> present = ledger_.present_hosts();
    std::set<std::uint32_t> hosts(present.begin(), present.end());
    if (healthy_rate_.may_be_held_back_by_cpu()) {
      doubt(hosts,
            "Even the fastest pairs were short of CPU time, so a slow link would not show. Check "
            "when the hosts are idle, or give --min-rate.");
    }
    std::vector<std::string> faster;
    for (const std::uint32_t host : healthy_rate_.much_faster_hosts()) {
      faster.push_back(ledger_.hosts()[host]);
      hosts.erase(host);
    }
    if (faster.empty()) return;
    doubt(hosts,
          fmt::format("Most hosts send much more slowly than {}. Either they are all slow, or "
                      "the links differ by design; give --min-rate to say which.",
                      results::some_names(faster)));
  }

  Ledger& ledger_;
  const std::vector<Pairing>& rounds_;
  const CheckLimits& limits_;
  const std::function<void(const char*)>& stepped_;
  std::size_t retest_budget_;
  FaultFinder finder_;
  HealthyRate healthy_rate_;
  UplinkLoad uplinks_;
  std::vector<Pairing> extra_rounds_;
  double healthy_mb_per_s_ = 0;
  Symptom latency_;
  RailOutcome outcome_;
};

}  // namespace

RailOutcome check_rail(Ledger& ledger, const SwitchTree& switches,
                       const std::vector<Pairing>& rounds, const CheckLimits& limits,
                       const std::function<void(const char*)>& stepped) {
  return RailCheck(ledger, switches, rounds, limits, stepped).run();
}

}  // namespace psbench::bench
