// The formats that other programs read.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "psbench/base/json.h"
#include "psbench/results/report/marks.h"
#include "psbench/results/report/report.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

// An emulated figure must never continue the history of a real one.
std::string exported_name(const Entry& entry) {
  return entry.result->emulated ? entry.name + " (emulated)" : entry.name;
}

template <class Visit>
void for_each_finished(const Report& report, Visit visit) {
  for (const Entry& entry : report.entries()) {
    const auto& rate = entry.result->mb_per_s;
    if (rate && entry.result->verified) visit(exported_name(entry), *entry.result, *rate);
  }
}

// For the formats that have one field of free text.
std::string export_label(const Case& shown) {
  const std::string hosts = hosts_of(shown);
  return outcome_text(shown) + (hosts.empty() ? "" : ", on " + hosts) +
         (shown.warnings.empty() ? "" : ". " + sentences_of(shown.warnings));
}

std::string number_if_any(const std::optional<double>& number) {
  return number ? fmt::format("{}", *number) : "";
}

template <class Holder, class Value>
std::string number_in(const std::optional<Holder>& holder, Value Holder::* member) {
  return holder ? fmt::format("{}", (*holder).*member) : "";
}

}  // namespace

std::string render_csv(const Report& report) {
  std::string text =
      "name,series,transport,strategy,ps,workers,data_mb,iters,chunk,chunk_bytes,op,dtype,status,"
      "verified,"
      "repetitions,mb_per_s,ci_low,ci_high,p50_us,p99_us,max_us,cpu_seconds_per_gb,limit,share_of_"
      "ceiling,"
      "host,emulated,reason,model,placement,fuse,sync,straggler,steps_per_s,imbalance,"
      "algbw_mb_per_s,busbw_mb_per_s,algorithm,operation_mb,messages_per_s,"
      "verification,timing,hosts,warnings,warning_text\n";
  for (const Entry& entry : report.entries()) {
    const Case& shown = *entry.result;
    const Params& params = shown.params;
    const Limit limit = shown.limit.value_or(Limit{});
    const std::vector<std::string> fields{
        escape_csv(entry.name),
        escape_csv(entry.series),
        escape_csv(params.transport),
        escape_csv(params.strategy),
        fmt::format("{},{},{},{}", params.ps, params.workers, params.data_mb, params.iters),
        escape_csv(params.chunk),
        std::to_string(shown.chunk_bytes),
        escape_csv(params.op),
        escape_csv(params.dtype),
        fmt::format("{},{},{}", shown.status, shown.verified, shown.repetitions.size()),
        number_in(shown.mb_per_s, &Estimate::median),
        number_in(shown.mb_per_s, &Estimate::ci_low),
        number_in(shown.mb_per_s, &Estimate::ci_high),
        number_in(shown.latency_us, &Latency::p50),
        number_in(shown.latency_us, &Latency::p99),
        number_in(shown.latency_us, &Latency::max),
        shown.roles.empty() ? "" : fmt::format("{}", cpu_seconds_per_gb(shown.roles)),
        escape_csv(limit.cause),
        number_if_any(limit.share),
        escape_csv(shown.tasks.empty() ? "" : shown.tasks.front().host),
        escape_csv(shown.emulated.value_or("")),
        escape_csv(shown.reason.value_or("")),
        escape_csv(params.model),
        escape_csv(params.placement),
        escape_csv(params.fuse),
        fmt::format("{}", params.sync),
        escape_csv(params.straggler),
        number_if_any(shown.steps_per_s),
        number_in(shown.model, &ModelPlan::imbalance),
        number_if_any(shown.algbw_mb_per_s),
        number_if_any(shown.busbw_mb_per_s),
        escape_csv(shown.algorithm.value_or("")),
        fmt::format("{}", operation_mb(shown)),
        number_if_any(shown.messages_per_s),
        shown.verification,
        escape_csv(shown.timing.value_or("")),
        escape_csv(hosts_of(shown)),
        escape_csv(fmt::format("{}", fmt::join(kinds_of(shown.warnings), " "))),
        escape_csv(sentences_of(shown.warnings))};
    text += fmt::format("{}\n", fmt::join(fields, ","));
  }
  return text;
}

// compare.py compares times, so these are for one operation, whatever the number of iterations.
// It prints them as whole numbers, so they are in nanoseconds.
std::string render_gbench(const Report& report) {
  Json rows = Json::array();
  for_each_finished(report, [&](const std::string& name, const Case& shown, const Estimate&) {
    const double megabytes = operation_mb(shown) * shown.params.workers;
    for (std::size_t index = 0; const Repetition& repetition : shown.repetitions) {
      rows.push_back({{"name", name},
                      {"run_name", name},
                      {"run_type", "iteration"},
                      {"repetitions", shown.repetitions.size()},
                      {"repetition_index", index++},
                      {"iterations", shown.params.iters},
                      {"real_time", 1e9 * megabytes / repetition.mb_per_s},
                      {"cpu_time", 1e6 * cpu_seconds_per_gb(repetition.roles) * megabytes},
                      {"time_unit", "ns"},
                      {"bytes_per_second", repetition.mb_per_s * kBytesPerMb},
                      {"label", export_label(shown)}});
    }
  });
  const Context& context = report.sources().front().document.context;
  return dump({{"context", {{"date", context.date}, {"executable", "psbench " + context.psbench}}},
               {"benchmarks", rows}},
              1) +
         "\n";
}

std::string render_github(const Report& report) {
  Json rows = Json::array();
  for_each_finished(report, [&](const std::string& name, const Case& shown, const Estimate& rate) {
    rows.push_back(
        {{"name", name},
         {"unit", "MB/s"},
         {"value", rate.median},
         {"range", "± " + format_figure((rate.ci_high - rate.ci_low) / 2)},
         {"extra", fmt::format("median of {} launches; interval {}; {}", shown.repetitions.size(),
                               format_interval(rate), export_label(shown))}});
  });
  return dump(rows, 1) + "\n";
}

std::string render_bencher(const Report& report) {
  // Sorted, since inserting into ordered JSON takes time in proportion to its size.
  std::map<std::string, Json> cases;
  for_each_finished(report, [&](const std::string& name, const Case& shown, const Estimate& rate) {
    Json& measures = cases[name];
    measures["mb-per-s"] = {
        {"value", rate.median}, {"lower_value", rate.ci_low}, {"upper_value", rate.ci_high}};
    if (shown.latency_us) measures["p99-us"] = {{"value", shown.latency_us->p99}};
    if (!shown.roles.empty())
      measures["cpu-seconds-per-gb"] = {{"value", cpu_seconds_per_gb(shown.roles)}};
    // This format holds numbers only.
    for (const Warning& each : shown.warnings)
      measures["warning-" + boost::replace_all_copy(each.kind, "_", "-")] = {{"value", 1}};
  });
  return dump(cases, 1) + "\n";
}

}  // namespace psbench::results
