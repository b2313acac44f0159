// The table that nccl-tests prints, for the health scripts that read it.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "psbench/base/errors.h"
#include "psbench/results/report/report.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

constexpr const char* kNcclRow =
    "{}{:>11}  {:>12}  {:>8}  {:>6}  {:>6}  {:>9}  {:>7}  {:>7}  {:>6}\n";

std::string nccl_row(const Case& shown) {
  const Params& params = shown.params;
  const std::string& kind = params.strategy;
  const double bytes = std::round(params.data_mb * kBytesPerMb);
  // Where each rank has a part of the array, the count is of one part.
  const bool whole = kind == "allreduce" || kind == "broadcast";
  const double count = bytes / (params.dtype == "bfloat16" ? 2 : 4) / (whole ? 1 : params.workers);
  const double algbw = shown.algbw_mb_per_s.value_or(0);
  return fmt::format(kNcclRow, ' ', fmt::format("{:.0f}", bytes),
                     fmt::format("{:.0f}", std::ceil(count)),
                     params.dtype == "float32" ? "float" : printable(params.dtype),
                     kind == "allreduce" || kind == "reduce-scatter" ? "sum" : "none",
                     kind == "broadcast" ? 0 : -1, fmt::format("{:.2f}", bytes / algbw),
                     fmt::format("{:.2f}", algbw / 1000),
                     fmt::format("{:.2f}", shown.busbw_mb_per_s.value_or(0) / 1000), 0);
}

std::string nccl_table(Group series) {
  std::sort(series.entries.begin(), series.entries.end(), [](const Entry* a, const Entry* b) {
    return std::pair(a->result->params.data_mb, a) < std::pair(b->result->params.data_mb, b);
  });
  std::string text = fmt::format("#\n# {}\n#\n", printable(series.title));
  text += fmt::format(kNcclRow, '#', "size", "count", "type", "redop", "root", "time", "algbw",
                      "busbw", "#wrong");
  text +=
      fmt::format(kNcclRow, '#', "(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)", "");
  std::size_t unverified = 0;
  std::size_t rows = 0;
  double busbw = 0;
  for (const Entry* entry : series.entries) {
    const Case& shown = *entry->result;
    if (shown.verified && shown.algbw_mb_per_s > 0) {
      text += nccl_row(shown);
      busbw += shown.busbw_mb_per_s.value_or(0) / 1000;
      ++rows;
    } else {
      text += fmt::format("# {}: {}\n", printable(shown.name), printable(outcome_text(shown)));
      ++unverified;
    }
  }
  return text + fmt::format("# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:.6g}\n",
                            unverified, unverified == 0 ? "OK" : "FAILED",
                            rows == 0 ? 0 : busbw / static_cast<double>(rows));
}

}  // namespace

std::string render_nccl(const Report& report) {
  const std::vector<Group> all = group_by(report.entries(), [](const Entry& entry) -> std::string {
    const Case& shown = *entry.result;
    if (shown.params.ps > 0 || shown.status == status::kSkipped) return "";
    return fmt::format("{}, {}", entry.series, describe_workload(shown, {"data_mb"}));
  });
  if (all.empty()) {
    throw UsageError(
        "the nccl format is for collectives, and none was run; use another format, or measure "
        "with --strategy allreduce");
  }
  std::string text = "# psbench's own collectives, not NCCL's, in the layout of nccl-tests\n";
  for (const Group& series : all) text += nccl_table(series);
  return text;
}

}  // namespace psbench::results
