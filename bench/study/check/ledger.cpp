#include "psbench/bench/study/check/ledger.h"

#include <algorithm>
#include <utility>

namespace psbench::bench {

using results::PairFigures;

Ledger::Ledger(Fabric& fabric, const std::vector<std::string>& hosts, results::Rail& record)
    : fabric_(fabric), hosts_(hosts), record_(record) {
  std::map<std::string, std::uint32_t> numbers;
  for (std::uint32_t host = 0; host < hosts.size(); ++host) numbers[hosts[host]] = host;
  for (const PairFigures& old : std::exchange(record_.pairs, {})) {
    if (numbers.contains(old.from) && numbers.contains(old.to))
      enter({numbers[old.from], numbers[old.to]}, old);
  }
}

std::vector<std::uint32_t> Ledger::present_hosts() const {
  std::vector<std::uint32_t> present;
  for (std::uint32_t host = 0; host < hosts_.size(); ++host) {
    if (has(host)) present.push_back(host);
  }
  return present;
}

const PairFigures* Ledger::find(Pair pair) const {
  const auto found = positions_.find(pair);
  return found == positions_.end() ? nullptr : &record_.pairs[found->second];
}

bool Ledger::measure_round(const Pairing& pairs) {
  const std::vector<PairFigures> pings = measure(pairs, Traffic::Pings);
  Pairing working;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (!pings[i].failure) working.push_back(pairs[i]);
  }
  // Entered only now, so that an interrupted round leaves no pair half measured.
  const std::vector<PairFigures> bulk = measure(working, Traffic::Bulk);
  for (std::size_t i = 0; i < pairs.size(); ++i) enter(pairs[i], pings[i]);
  for (std::size_t i = 0; i < working.size(); ++i) enter(working[i], bulk[i]);
  return working.size() == pairs.size() &&
         std::none_of(bulk.begin(), bulk.end(), [](const auto& each) { return each.failure; });
}

PairFigures Ledger::retest(Pair pair, Traffic traffic) {
  const PairFigures figures = measure({pair}, traffic).front();
  record_.retests.push_back(figures);
  enter(pair, figures);
  return figures;
}

std::vector<PairFigures> Ledger::measure_under_load(const Pairing& pairs) {
  std::vector<PairFigures> all = measure(pairs, Traffic::Load);
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    all[i].pairing = pairings_;
    record_.loaded.push_back(all[i]);
    if (all[i].failure) enter(pairs[i], all[i]);
  }
  ++pairings_;
  return all;
}

std::vector<PairFigures> Ledger::measure(const Pairing& pairs, Traffic traffic) {
  if (pairs.empty()) return {};
  std::vector<PairFigures> all = fabric_.measure(pairs, traffic);
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    all[i].from = hosts_[pairs[i].from];
    all[i].to = hosts_[pairs[i].to];
  }
  return all;
}

void Ledger::enter(Pair pair, const PairFigures& figures) {
  const auto [position, is_new] = positions_.try_emplace(pair, pairs_.size());
  if (is_new) {
    pairs_.push_back(pair);
    record_.pairs.push_back(figures);
    record_.pairs.back().pairing.reset();
    return;
  }
  PairFigures& entry = record_.pairs[position->second];
  if (figures.mb_per_s > entry.mb_per_s) {
    entry.mb_per_s = figures.mb_per_s;
    entry.full_rate_loss = figures.full_rate_loss;
    entry.short_of_cpu = figures.short_of_cpu;
  } else if (figures.mb_per_s && !figures.short_of_cpu) {
    entry.short_of_cpu.reset();  // Enough CPU time gave no more.
  }
  if (figures.latency_us && (!entry.latency_us || figures.latency_us < entry.latency_us))
    entry.latency_us = figures.latency_us;
  if (figures.loss) {
    entry.loss = figures.loss;
    entry.lost_packets = figures.lost_packets;
    entry.lost_replies = figures.lost_replies;
  }
  // Data that was spoiled once stays on record, however well the pair does later.
  if (entry.corrupt) return;
  entry.failure = figures.failure;
  entry.corrupt = figures.corrupt;
}

}  // namespace psbench::bench
