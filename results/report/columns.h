#pragma once

#include "psbench/results/report/report.h"

namespace psbench::results {

/// Makes a table with a row for each entry, from the columns in columns.cpp that have these keys.
Table case_table(const Entries& rows, const Lines& keys);

}  // namespace psbench::results
