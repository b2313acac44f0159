#include "psbench/bench/study/resume.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/base/errors.h"
#include "psbench/results/analysis/summary.h"

namespace psbench::bench {
namespace {

// A scheduler may give other hosts this time. One median must not mix the two sets.
void restart_moved_cases(const results::Document& now, results::Document& earlier) {
  const auto same_host = [](const auto& a, const auto& b) { return a.host == b.host; };
  for (std::size_t i = 0; i < now.cases.size(); ++i) {
    const std::vector<results::TaskRecord>& tasks = now.cases[i].tasks;
    results::Case& old = earlier.cases[i];
    if (old.status == results::status::kPlanned &&
        !std::equal(tasks.begin(), tasks.end(), old.tasks.begin(), old.tasks.end(), same_host)) {
      old = now.cases[i];
    }
  }
  std::vector<results::Host>& known = earlier.context.hosts;
  for (const results::Host& host : now.context.hosts) {
    if (std::ranges::none_of(known, [&](auto& old) { return old.name == host.name; }))
      known.push_back(host);
  }
}

// Trials would choose another size now, for the case or for its background, and the latencies of
// two sizes must not be pooled.
void restart_self_sized_cases(const results::Document& planned, results::Document& earlier) {
  for (std::size_t index = 0; index < earlier.cases.size(); ++index) {
    results::Case& measured = earlier.cases[index];
    if (measured.status == results::status::kPlanned &&
        (measured.auto_size || !measured.params.text("background").empty()))
      measured = planned.cases[index];
  }
}

}  // namespace

void resume(const std::string& file, results::Document& document) {
  results::Document earlier = results::read_document(file);
  // An attempt that measured nothing has nothing to keep, and may not even know its hosts.
  const auto untouched = [](const results::Case& each) {
    return each.repetitions.empty() && each.status != results::status::kFailed;
  };
  if (std::ranges::all_of(earlier.cases, untouched)) return;
  const auto refuse = [&](const std::string& difference) {
    throw UsageError(
        fmt::format("{} is from another sweep: {}; repeat its command, or choose another --out",
                    file, difference));
  };
  if (!std::ranges::equal(earlier.cases, document.cases, {}, &results::Case::name,
                          &results::Case::name)) {
    refuse("its cases differ");
  }
  if (!std::ranges::equal(earlier.cases, document.cases, {}, &results::Case::matrix_checksum,
                          &results::Case::matrix_checksum)) {
    refuse("the --matrix file has changed");
  }
  for (const auto& [key, value] : document.context.sweep) {
    if (earlier.context.sweep[key] != value)
      refuse(fmt::format("its {} is {}, not {}", key, earlier.context.sweep[key], value));
  }
  const results::Context& now = document.context;
  const auto matches_earlier_host = [&](const results::Host& host) {
    return std::ranges::any_of(earlier.context.hosts, [&](const results::Host& old) {
      return old.cpu == host.cpu && old.cores == host.cores && old.kernel == host.kernel &&
             old.interface == host.interface;
    });
  };
  if (earlier.context.psbench != now.psbench || earlier.context.launcher != now.launcher ||
      !std::ranges::all_of(now.hosts, matches_earlier_host)) {
    refuse("it was measured on another machine or network, or by another version");
  }
  if (now.launcher) restart_moved_cases(document, earlier);
  restart_self_sized_cases(document, earlier);
  if (now.label) earlier.context.label = now.label;
  document = std::move(earlier);
  document.error.reset();
}

}  // namespace psbench::bench
