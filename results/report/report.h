// One or more result files, merged and arranged for showing.
#pragma once

#include <functional>

#include "psbench/results/format/document.h"
#include "psbench/results/report/page.h"

namespace psbench::results {

struct Source {
  std::string label;  ///< The label tells its cases from other files' cases of the same name.
  Document document;
};

constexpr const char* kNotRanked = "not ranked";

struct Entry {
  const Case* result = nullptr;
  std::string name;      ///< The name is unique in the report.
  std::string series;    ///< The series is the transport, its options and perhaps the file.
  std::string legend;    ///< The legend adds what the data went over to the series.
  std::string workload;  ///< This holds all other parameters. Entries that share it are rivals.
  std::string file;      ///< The file's label is set only where names clash.
  std::string standing;  ///< This is "fastest", "0.52x" or "0.97x (tie)", or empty without a rival.
  std::size_t style = 0;  ///< Each legend has a style of its own in charts and bars.
  double full_bar = 1;    ///< A bar of full length stands for this rate.
};

using Entries = std::vector<const Entry*>;

/// The sources must outlive the report.
class Report {
 public:
  explicit Report(const std::vector<Source>& sources);
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;

  [[nodiscard]] const std::vector<Source>& sources() const { return sources_; }
  [[nodiscard]] const Entries& all() const { return all_; }
  /// Lists the entries that have a rate.
  [[nodiscard]] const Entries& rated() const { return rated_; }
  /// Lists the entries that have a rate or a latency.
  [[nodiscard]] const Entries& measured() const { return measured_; }

 private:
  void rank();

  const std::vector<Source>& sources_;
  std::vector<Entry> entries_;
  Entries all_;
  Entries rated_;
  Entries measured_;
};

/// People see a collective's busbw, and any other case's `mb_per_s`. This factor turns `mb_per_s`,
/// or an interval's or a ceiling's figure in the same terms, into the rate that they see.
double busbw_factor(const Case& shown);
/// Gives "busbw" or "rate".
const char* rate_name(const Case& shown);
/// Both functions give the rate that people see, or 0 for a case without one.
Estimate shown_rate(const Case& shown);
double median_of(const Entry* entry);
Estimate scaled_by(const Estimate& estimate, double factor);

/// Whether the case has a rate, or is an imported one with only a latency.
bool has_figures(const Case& shown);

/// A rate that did not come over the network in question cannot compete with those that did, and
/// nor can one that the user has set.
bool may_be_ranked(const Case& shown);

/// Rivals are ranked by `mb_per_s`, because a file from another program may lack busbw.
Estimate total_rate(const Case& shown);

/// Fewer than three launches give no idea of the noise, and so show neither a lead nor a tie.
enum class Outcome : std::uint8_t { Lead, Tie, TooFewLaunches };
using FigureOf = Estimate (*)(const Case& shown);
/// The best case leads if its interval lies wholly above the other's.
Outcome outcome_of(const Case& best, const Case& other, FigureOf figure_of = total_rate);
/// Gives the standing of each rival. The best must be first.
Lines standings_of(const Entries& rivals, FigureOf figure_of = total_rate);

struct Group {
  std::string title;
  Entries entries;
};

/// Groups the entries by a key, in the order of first appearance. An empty key leaves one out.
std::vector<Group> group_by(const Entries& entries,
                            const std::function<std::string(const Entry&)>& key);

/// Finds the workloads with several entries that may be ranked, and sorts each from the fastest.
std::vector<Group> contests_in(const Entries& entries);

/// Gives "push, ps=1, workers=1, 128 MB" and whatever is not at its default, but for `without`.
std::string describe_workload(const Case& result, const Lines& without = {});

Page page_of(const Report& report);
/// Shows the original benchmark's experiments beside its published figures.
Page reproduction_page(const Report& report);

std::string cases_csv(const Report& report);
std::string cases_prometheus(const Report& report);
/// Writes the collectives in the layout of nccl-tests.
std::string render_nccl(const Report& report);

}  // namespace psbench::results
