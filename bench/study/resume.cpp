#include "psbench/bench/study/resume.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/base/errors.h"
#include "psbench/results/analysis/summary.h"

namespace psbench::bench {
namespace {

// A scheduler may give other hosts this time, and one median must not mix the two sets.
bool has_moved(const results::Case& planned, const results::Case& begun) {
  return !std::ranges::equal(planned.tasks, begun.tasks, {}, &results::TaskRecord::host,
                             &results::TaskRecord::host);
}

// Trials would choose another size now, for the case or for its background, and the latencies of
// two sizes must not be pooled.
bool may_change_size(const results::Case& begun) {
  return begun.auto_size || !begun.params.text("background").empty();
}

void restart_changed_cases(const results::Document& now, results::Document& earlier) {
  for (std::size_t i = 0; i < now.cases.size(); ++i) {
    results::Case& begun = earlier.cases[i];
    if (begun.status == results::status::kPlanned &&
        (may_change_size(begun) || (now.context.launcher && has_moved(now.cases[i], begun))))
      begun = now.cases[i];
  }
}

void add_new_hosts(const results::Context& now, results::Context& earlier) {
  for (const results::Host& host : now.hosts) {
    if (std::ranges::count(earlier.hosts, host.name, &results::Host::name) == 0)
      earlier.hosts.push_back(host);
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
  const auto schedule_of = [](const results::Case& each) {
    return each.step ? each.step->checksum : "";
  };
  for (std::size_t i = 0; i < earlier.cases.size(); ++i) {
    if (earlier.cases[i].step && schedule_of(earlier.cases[i]) != schedule_of(document.cases[i]))
      refuse("the job's schedule has changed");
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
  restart_changed_cases(document, earlier);
  if (now.launcher) add_new_hosts(now, earlier.context);
  if (now.label) earlier.context.label = now.label;
  document = std::move(earlier);
  document.error.reset();
}

}  // namespace psbench::bench
