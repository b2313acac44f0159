// The words and tables for runs by the clock, open loops and background traffic.
#pragma once

#include "psbench/results/report/row_labels.h"

namespace psbench::results {

/// Gives a line such as "  2.0-3.0 s   941 Mbit/s   0 retransmissions   RTT 1.20 ms".
std::string interval_line(const Interval& interval);
/// Sums the intervals of a case up. It is empty unless they have TCP's figures.
std::string retransmissions_text(const Case& shown);

/// Gives "min 1.00 us, mean ..., max 9.00 us", with the statistics that there are.
std::string latency_text(const Latency& latency);
/// Both texts are empty for a case that lacks what they describe.
std::string open_loop_text(const Case& shown);
std::string shares_text(const Case& shown);

/// Shows the foreground alone and under load, and what the background did.
Parts background_parts(const Case& shown);
/// Has a row for each case with a background.
Table background_table(const Entries& entries, const RowLabels& labels);

/// Finds the open loops that differ only in their rate, each from the lowest rate.
std::vector<Group> load_curves(const Report& report);
/// Says for each curve which rate it sustains, and for each background what it costs.
Lines load_conclusions(const Report& report, const RowLabels& labels);

/// Draws latency against load, and the rate over time.
std::vector<Section> load_chart_sections(const Report& report);
/// Draws latency against its percentile.
Section tail_section(const Report& report);

}  // namespace psbench::results
