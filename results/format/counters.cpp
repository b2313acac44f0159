#include "psbench/results/format/counters.h"

#include <algorithm>

namespace psbench::results {
namespace {

std::size_t start_of_name(const std::string& key) { return key.rfind('/') + 1; }

bool name_begins(const std::string& key, std::string_view prefix) {
  return std::string_view(key).substr(start_of_name(key)).starts_with(prefix);
}

double weight_of(const Counters& counters, const std::string& mean) {
  if (!counters.contains(mean)) return 0;
  return find_counter(counters, mean.substr(0, start_of_name(mean)) + "bytes_sent").value_or(1);
}

}  // namespace

std::optional<double> find_counter(const Counters& counters, const std::string& key) {
  const auto found = counters.find(key);
  return found == counters.end() ? std::nullopt : std::optional(found->second);
}

Counters counted_between(const Counters& before, const Counters& after) {
  Counters counted;
  for (const auto& [key, value] : after) {
    if (name_begins(key, "min_") || name_begins(key, "mean_")) {
      counted[key] = value;
    } else if (const auto earlier = find_counter(before, key); earlier && *earlier <= value) {
      counted[key] = value - *earlier;
    }
  }
  return counted;
}

void accumulate(Counters& total, const Counters& more) {
  const Counters before = total;
  for (const auto& [key, value] : more) {
    const auto [entry, is_new] = total.emplace(key, value);
    if (is_new) continue;
    double& kept = entry->second;
    if (name_begins(key, "min_")) {
      kept = std::min(kept, value);
    } else if (!name_begins(key, "mean_")) {
      kept += value;
    } else if (const double weight = weight_of(more, key); weight > 0) {
      kept += (value - kept) * weight / (weight + weight_of(before, key));
    }
  }
}

}  // namespace psbench::results
