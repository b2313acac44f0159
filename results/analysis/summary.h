// Computes a case's figures from its repetitions.
#pragma once

#include <string>

#include "psbench/results/analysis/histogram.h"
#include "psbench/results/format/document.h"

namespace psbench::results {

void summarise(Case& measured);

/// Both functions recompute the figures of every case that has not failed, and add any missing
/// warnings. They throw FileError, whose message begins with the file's name.
Document parse_document(const std::string& text, const std::string& name);
Document read_document(const std::string& file);

/// Returns the figures of each launch that ran without the case's background.
std::vector<Alone> launches_alone(const Case& measured);

/// Merges the histograms of some launches. It is empty unless every launch has one.
template <class Launch>
Histogram merged_histogram(const std::vector<Launch>& launches) {
  Histogram all;
  for (const Launch& each : launches) {
    if (!each.latency_histogram || !each.latency_us) return {};
    all.merge(*each.latency_histogram, *each.latency_us);
  }
  return all;
}

}  // namespace psbench::results
