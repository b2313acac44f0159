// The pieces from which cases_page.cpp builds the page for measured cases.
#pragma once

#include "psbench/results/report/row_labels.h"

namespace psbench::results {

/// Adds the columns of columns.cpp that have these keys to a table with a row for each entry.
void add_case_columns(Table& table, const Entries& rows, const Lines& keys);

/// Finds the entries that differ only in size and are enough for a curve, from the smallest size.
std::vector<Group> size_curves(const Report& report);
/// Says what won at which sizes, by how much and what limits it, and where each curve peaks.
Lines conclusion_lines(const Report& report, const RowLabels& labels);

/// Draws each soak over time, and the rate, latency and message rate against whatever varies.
std::vector<Section> chart_sections(const Report& report);
/// Ranks servers, all-reduce and their hybrid, for each synchronous step that ran in several ways.
Parts strategy_rankings(const Report& report);
/// Holds the link tables. If they are many, it unfolds only those with something slow in them.
Section link_section(const Report& report);
/// Makes a table for each workload that has counters, with a column for each case and host.
Parts evidence_tables(const Report& report);
/// Makes a table for each file, with its command and its hosts.
Parts context_tables(const Report& report);

}  // namespace psbench::results
