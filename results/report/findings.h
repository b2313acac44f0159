// The words for what the analysis finds. Nothing else makes them, and no logic reads them.
#pragma once

#include <string>

#include "psbench/results/analysis/diagnosis.h"

namespace psbench::results {

/// Words a diagnosis as the result file records it.
Limit limit_of(const Diagnosis& diagnosis, const Case& measured);

/// Gives " It reaches 64% of ...", or nothing if the limit has no ceiling or the case beat it.
std::string ceiling_sentence(const Limit& limit, const Case& measured);

/// Words a `limit.cause`, as "the add". It gives nothing for an unknown cause.
std::string cause_in_words(const std::string& cause);

std::string slow_sentence(const SlowPart& part);

/// Fills in the sentences of the slow parts, for the file's other readers.
void add_sentences(Case& measured);

}  // namespace psbench::results
