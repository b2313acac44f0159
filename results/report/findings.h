// The words for what the analysis finds. Nothing else makes them, and no logic reads them.
#pragma once

#include <string>

#include "psbench/results/analysis/diagnosis.h"

namespace psbench::results {

/// As the result file records it.
Limit limit_of(const Diagnosis& diagnosis, const Case& measured);

/// Such as "the add" for a `limit.cause`. Empty if it names no cause.
std::string cause_in_words(const std::string& cause);

std::string slow_sentence(const SlowPart& part);

/// Fills in the sentences of the slow parts, for the file's other readers.
void add_sentences(Case& measured);

}  // namespace psbench::results
