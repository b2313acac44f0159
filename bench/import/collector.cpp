#include "psbench/bench/import/collector.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "psbench/base/json.h"
#include "psbench/base/text.h"
#include "psbench/bench/patterns/pattern.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/analysis/warnings.h"

namespace psbench::bench::logs {
namespace {

namespace status = results::status;
using results::Case;
using results::Facts;

std::string strategy_like(const std::string& operation) {
  for (const Strategy& strategy : strategies()) {
    if (letters_of(strategy.name) == letters_of(operation)) return strategy.name;
  }
  return lower_case(operation);
}

std::string strategy_for(Flow flow) {
  if (flow == Flow::BothWays) return strategy_like("SendRecv");
  if (flow == Flow::HalfRoundTrip) return "half-round-trip";
  if (flow == Flow::RoundTrip) return "round-trip";
  if (flow == Flow::Unknown) return "point-to-point";
  return std::ranges::find_if(strategies(),
                              [&](const Strategy& each) {
                                return each.traits.one_way() &&
                                       each.traits.pushes == (flow == Flow::ToServer);
                              })
      ->name;
}

results::Params params_of(const Test& test, Size size) {
  results::Params params;
  // The defaults are psbench's, and say nothing of another tool.
  for (const char* key : {"chunk", "op", "dtype", "pin", "wait", "memory", "placement", "fuse"})
    params.set(key, "");
  params.set("iters", std::uint64_t{0});
  const bool has_server = test.flow && test.flow != Flow::BothWays;
  const std::uint64_t pair_workers = has_server ? 1 : 2;
  params.set("transport", test.source);
  params.set("strategy", test.flow ? strategy_for(*test.flow) : strategy_like(test.operation));
  params.set("ps", std::uint64_t{has_server ? 1U : 0U});
  params.set("workers", test.flow ? pair_workers : test.ranks);
  params.set("data_mb", static_cast<double>(size.value_or(0)) / kBytesPerMb);
  for (const auto& [key, value] : test.workload) params.set(key, value);
  params.options = test.options;
  // Several tests of one tool do the same operation, as ib_write_bw and ib_send_bw do.
  if (letters_of(test.name) != letters_of(params.strategy())) params.options["test"] = test.name;
  return params;
}

std::string name_of(const Test& test, Size size) {
  std::string name = test.source + (test.name.empty() ? "" : "/") + test.name;
  if (test.ranks > 0) name += fmt::format("/workers={}", test.ranks);
  if (size) name += "/" + format_bytes(*size);
  for (const Facts* settings : {&test.workload, &test.options}) {
    for (const auto& [key, value] : *settings) name += fmt::format("/{}={}", key, value);
  }
  return name;
}

// One failure fails the case, as it does among psbench's own repetitions.
void mark_failed(Case& failed, const std::string& reason, bool corrupt) {
  if (failed.status != status::kFailed) failed.reason = reason;
  failed.status = status::kFailed;
  failed.corrupt = corrupt || failed.corrupt.value_or(false);
  failed.verified = false;
}

void merge_into(Case& all, Case more) {
  if (all.status == status::kSkipped) std::swap(all, more);
  if (more.status == status::kSkipped) return;
  all.repetitions.insert(all.repetitions.end(), more.repetitions.begin(), more.repetitions.end());
  all.verified = all.verified && more.verified;
  if (more.status == status::kFailed)
    mark_failed(all, more.reason.value_or(""), more.corrupt.value_or(false));
}

using Variants = std::map<std::pair<Facts, bool>, Case>;

// Only a server may know that its data was wrong, so that is never dropped.
void drop_servers_copies(Variants& variants) {
  if (std::ranges::all_of(variants, [](const auto& each) { return each.first.second; })) return;
  std::erase_if(variants, [](const auto& each) {
    return each.first.second && !each.second.corrupt.value_or(false);
  });
}

// Runs on different devices or library versions are different cases, not repetitions.
std::map<std::string, Case> told_apart(Variants variants) {
  std::map<std::string, std::set<std::string>> values;
  for (const auto& [key, found] : variants) {
    for (const auto& [fact, value] : key.first) values[fact].insert(value);
  }
  std::map<std::string, Case> cases;
  for (auto& [key, found] : variants) {
    for (const auto& [fact, value] : key.first) {
      if (values[fact].size() < 2) continue;
      found.name += fmt::format("/{}={}", fact, value);
      found.params.options[fact] = value;
    }
    if (const auto same = cases.find(found.name); same != cases.end()) {
      merge_into(same->second, std::move(found));
    } else {
      const std::string name = found.name;
      cases.emplace(name, std::move(found));
    }
  }
  return cases;
}

double main_figure(const results::Repetition& figures) {
  return figures.mb_per_s != 0 ? figures.mb_per_s : results::typical_us(figures.latency_us);
}

// A log may not show what sets its runs apart, such as OSU's ranks or iperf3's -b.
void note_if_scattered(Case& found) {
  const auto [least, most] = std::ranges::minmax(found.repetitions, {}, main_figure);
  if (main_figure(most) > 2 * main_figure(least))
    found.notes.emplace_back(
        "Runs that differ by more than a factor of 2 count as repetitions of one case. If their "
        "settings differed, import them one by one.");
}

}  // namespace

std::string letters_of(std::string_view text) {
  std::string letters = lower_case(text);
  std::erase_if(letters, [](char c) { return c < 'a' || c > 'z'; });
  return letters;
}

Case& Collector::case_of(const Test& test, Size size) {
  ++findings_;
  const auto [named, is_new_name] = index_.emplace(name_of(test, size), by_name_.size());
  if (is_new_name) by_name_.emplace_back();
  Facts facts = test.facts;
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  const auto [place, is_new] = by_name_[named->second].try_emplace({facts, test.at_server});
  Case& found = place->second;
  if (!is_new) return found;
  found = {.name = named->first,
           .source = test.source,
           .source_facts = facts,
           .params = params_of(test, size),
           .status = status::kSkipped,
           .emulated = test.emulated,
           .notes = test.notes};
  std::vector<std::string>& keys = found.named_params.emplace();
  for (const auto& [key, value] : test.workload) keys.push_back(key);
  if (test.flow == Flow::BothWays)
    found.notes.emplace_back("The tool prints both directions' sum, which is twice the busbw.");
  return found;
}

void Collector::add(const Test& test, Size size, results::Repetition figures, const Line& line,
                    bool verified) {
  constexpr double kLeast = 1e-12;
  constexpr double kMost = 1e24;
  const double main = main_figure(figures);
  if (main == 0) return fail(test, size, "it measured zero, at " + line.quoted());
  if (!(main > kLeast && main < kMost)) line.refuse("this figure is impossible");
  if (test.flow == Flow::BothWays)
    figures.algbw_mb_per_s = figures.busbw_mb_per_s = figures.mb_per_s / 2;
  Case& found = case_of(test, size);
  if (found.status == status::kSkipped) {
    found.status = status::kOk;
    found.reason.reset();
    found.verified = true;
  }
  found.verified = found.verified && verified;
  found.repetitions.push_back(std::move(figures));
}

void Collector::fail(const Test& test, Size size, const std::string& reason, bool corrupt) {
  mark_failed(case_of(test, size), reason, corrupt);
}

void Collector::fail_as_cut_off(const Test& test, const Line& last) {
  fail(test, std::nullopt, fmt::format("the run was cut off after line {}", last.number));
}

void Collector::skip(const Test& test, const std::string& reason) {
  if (Case& found = case_of(test, std::nullopt); found.status == status::kSkipped)
    found.reason = reason;
}

void Collector::date(std::int64_t seconds) { date_ = std::max(seconds, date_.value_or(seconds)); }

std::vector<Case> Collector::cases() && {
  std::vector<Case> all;
  std::set<std::string> names;
  for (Variants& variants : by_name_) {
    drop_servers_copies(variants);
    for (auto& [name, found] : told_apart(std::move(variants))) {
      // A log may hold any bytes, and so could spell out another case's name as JSON will have it.
      found.name = parse_json(dump(found.name));
      while (!names.insert(found.name).second) found.name += fmt::format(" #{}", names.size());
      if (found.status == status::kOk) {
        results::summarise(found);
        note_if_scattered(found);
      }
      results::add_warnings(found, {});
      all.push_back(std::move(found));
    }
  }
  return all;
}

}  // namespace psbench::bench::logs
