// One or more result files, merged and arranged for showing.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

struct Source {
  std::string label;  ///< Tells its cases from other files' cases of the same name.
  Document document;
};

constexpr const char* kNotRanked = "not ranked";

struct Entry {
  const Case* result = nullptr;
  std::string name;      ///< Unique in the report.
  std::string series;    ///< The transport, its options and perhaps the file.
  std::string workload;  ///< All other parameters. Entries that share it are compared.
  std::string file;      ///< Its label, where names clash.
  std::string standing;  ///< Such as "fastest", "0.52x" or "0.97x (tie)"; empty without a rival.
};

/// The sources must outlive it.
class Report {
 public:
  explicit Report(const std::vector<Source>& sources);

  [[nodiscard]] const std::vector<Source>& sources() const { return sources_; }
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] std::vector<const Entry*> all() const;
  /// In the order of their first appearance, which fixes their colours.
  [[nodiscard]] const std::vector<std::string>& series() const { return series_; }

 private:
  const std::vector<Source>& sources_;
  std::vector<Entry> entries_;
  std::vector<std::string> series_;
};

/// 0 without a rate.
double median_of(const Entry* entry);

/// A rate that did not come over the network in question cannot compete with those that did.
bool may_be_ranked(const Case& shown);

/// Fewer than three repetitions give no idea of the noise, and so show neither a lead nor a tie.
bool enough_launches_to_rank(const Case& one, const Case& other);

/// Whether there are enough launches, and their intervals show it.
bool clearly_below(const Case& one, const Case& other);

/// The standing of each of `rivals`, which begin with the best. `figure_of` gives what is ranked.
std::vector<std::string> standings_of(const std::vector<const Entry*>& rivals,
                                      const std::function<Estimate(const Case&)>& figure_of);

struct Group {
  std::string title;
  std::vector<const Entry*> entries;
};

/// Entries with the same key, in the order of first appearance. An empty key leaves one out.
std::vector<Group> group_by(const std::vector<Entry>& entries,
                            const std::function<std::string(const Entry&)>& key);

/// The workloads that have several entries that may be ranked, each with its fastest entry first.
std::vector<Group> contests_in(const std::vector<Entry>& entries);

/// "push, ps=1, workers=1, 128 MB" and whatever is not at its default, less the named parameters.
std::string describe_workload(const Case& result, const std::vector<std::string>& without = {});

struct Format {
  std::string name;
  std::string (*render)(const Report& report);
};

const std::vector<Format>& formats();

std::string render_table(const Report& report);
std::string render_markdown(const Report& report);
std::string render_csv(const Report& report);
std::string render_html(const Report& report);
std::string render_svg(const Report& report);
std::string render_gbench(const Report& report);
std::string render_github(const Report& report);
std::string render_bencher(const Report& report);
/// The collectives, in the layout of nccl-tests.
std::string render_nccl(const Report& report);
/// The original benchmark's experiments, with its published figures.
std::string render_reproduction(const Report& report);

}  // namespace psbench::results
