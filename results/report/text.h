// The words and small tables that describe a case, for every page.
#pragma once

#include "psbench/results/report/report.h"

namespace psbench::results {

/// A warning shows as a mark in capitals beside its figure, and as a sentence elsewhere. This
/// gives marks such as "DISTURBED, NIC BYPASSED". A warning that leaves the figure valid has no
/// mark.
std::string marks_of(const std::vector<Warning>& warnings);

/// Appends the separator and the marks to the text, if there are any marks.
std::string with_marks(const std::string& text, const std::vector<Warning>& warnings,
                       const std::string& separator = " ");

/// Joins all sentences into one paragraph.
std::string sentences_of(const std::vector<Warning>& warnings);

/// Lists each kind once, in the order of first appearance.
Lines kinds_of(const std::vector<Warning>& warnings);

/// Gives "subject: text", or whichever of the two is not empty.
std::string headed(const std::string& subject, const std::string& text);
/// Condenses what is said about many cases, so that each thing is said once.
class Remarks {
 public:
  /// Among texts of the same `kind`, the first stands for all.
  void add(const std::string& subject, const std::string& text, const std::string& kind = "",
           const std::string& series = "");
  void add(const std::string& subject, const std::vector<Warning>& warnings);

  /// A line names the first subject and counts the others. A text that holds word for word for a
  /// series names that instead, and one that holds for all of `subjects` names nothing.
  [[nodiscard]] Lines lines(std::size_t subjects = 0) const;

 private:
  struct Remark {
    std::string subject;
    std::string text;
    std::string series;
    std::size_t count = 0;
    bool same_text = true;
  };

  std::vector<Remark> remarks_;
  std::map<std::string, std::size_t> index_;
};

/// Says what the data went over, such as "shared memory", if the transport can choose.
std::string route_of(const Case& shown);
/// Gives "verified", with any limit to that, or else "NOT verified" or the status.
std::string verified_text(const Case& shown);
/// Adds the reason for a status, the marks of the warnings, and the route to verified_text().
std::string outcome_text(const Case& shown);
/// Gives a line for each kind of warning that the entries have.
Lines warning_lines(const Entries& entries);
/// Gives the sentence of the case's limit, or nothing if it has none.
std::string limit_text(const Case& shown);
/// Says whether the message rate is worth showing.
bool has_small_messages(const Case& shown);

/// These give a rate such as "578 MB/s (4.62 Gbit/s)", or a collective's "busbw 578 MB/s (...)".
std::string rate_text(const Case& shown);
std::string rate_text(const Repetition& launch);
std::string rate_text(const SoakInterval& interval);

/// Both texts are empty for a case that is not shaped like training.
std::string steps_text(const Case& shown);
std::string imbalance_text(const Case& shown);

/// Says how many blocks an operation moves, and how. It is empty for a case without blocks.
std::string blocks_text(const Case& shown);

std::string format_interval(const Estimate& estimate);
std::string cpus_of_role(const Case& shown, const std::string& role);
std::string settings_in_force(const Case& shown);

std::string outage_text(const Outage& outage);
/// Describes a soak's worst interval and its outages. It is empty for any other case.
Lines soak_summary(const Case& shown);

/// Adds a row for the system, and one for each setting and library, of a host.
void add_software_rows(Table& table, const Host& host);

/// Gives the command line that made a file, ready to paste.
Parts how_to_reproduce(const Context& context);

/// Shows the rate of each worker with each server, or among ranks. It has no rows if there are too
/// many.
Table link_table(const Case& shown);
/// Lists the hosts, as "a, b". It is empty for cases that ran on this host without a launcher.
std::string hosts_of(const Entries& entries);
std::string hosts_of(const Case& shown);
/// Says who runs where, as "ps:0, ps:1 on a; worker:0 on b".
std::string layout_text(const Case& shown);

/// Gives the first group of the GPU's UUID, which --gpus takes too.
std::string short_gpu_name(const TaskRecord& task);
/// Shows each task's CPUs, memory and devices. It has no rows if those are not known.
Table placement_table(const Case& shown);
/// Gives each NIC's rate. It has no rows unless some task uses several.
Table nic_table(const Case& shown);

/// Full adds the tasks' time split, the settings in force, and the placement.
enum class Verbosity : std::uint8_t { Brief, Full };
/// Shows one case, beginning with the original benchmark's line per worker.
Page details_page(const Case& shown, Verbosity verbosity);

}  // namespace psbench::results
