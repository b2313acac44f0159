#include "psbench/bench/study/result_store.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "psbench/base/errors.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/format/file.h"
#include "psbench/results/report/escape.h"
#include "psbench/results/report/findings.h"

namespace psbench::bench {
namespace {

// Waiting 30 times as long as a save took keeps saving to 3% of the time. A small file is still
// saved several times a second.
constexpr int kWaitPerSave = 30;

bool has_repetitions(const results::Case& each) { return !each.repetitions.empty(); }

bool has_pairs(const results::Document& document) {
  return document.check &&
         std::any_of(document.check->rails.begin(), document.check->rails.end(),
                     [](const results::Rail& rail) { return !rail.pairs.empty(); });
}

}  // namespace

ResultStore::ResultStore(const std::string& name) : name_(name), file_(name) {
  file_.claim();
  spares_old_file_ = file_.has_contents();
}

bool ResultStore::holds_measurements() const {
  if (!file_.has_contents()) return false;
  try {
    const results::Document old = results::read_document(name_);
    return has_pairs(old) || std::any_of(old.cases.begin(), old.cases.end(), has_repetitions);
  } catch (const FileError&) {
    return false;
  }
}

void ResultStore::save(results::Document& document) {
  if (!file_.rewritable()) return;
  case_texts_.clear();
  if (!spares_old_file_) write(document);
}

void ResultStore::note_change(results::Document& document, const results::Case& changed) {
  if (has_repetitions(changed)) spares_old_file_ = false;
  const auto index = static_cast<std::size_t>(&changed - document.cases.data());
  results::Case& measured = document.cases.at(index);
  measured.warnings.clear();  // A later repetition can disprove what an earlier one suggested.
  results::add_warnings(measured, document.context);
  stale_.insert(index);
  write_if_due(document);
}

void ResultStore::note_change(results::Document& document) {
  if (has_pairs(document)) spares_old_file_ = false;
  write_if_due(document);
}

void ResultStore::write_if_due(results::Document& document) {
  changed_ = true;
  if (!file_.rewritable() || spares_old_file_ || Clock::now() < next_save_) return;
  try {
    write(document);
  } catch (const WriteError& error) {
    if (!std::exchange(warned_, true))
      std::cerr << "psbench: " << results::printable(error.what()) << "; it will try again\n";
  }
}

void ResultStore::close(results::Document& document) {
  case_texts_.clear();
  if (!spares_old_file_) write(document);
}

void ResultStore::write(results::Document& document) {
  const auto text_of = [&](std::size_t index) {
    results::add_sentences(document.cases[index]);
    results::add_warnings(document.cases[index], document.context);
    return results::to_json_text(document.cases[index]);
  };
  // Serialising all cases is rare, so its time does not count towards the wait between saves.
  while (case_texts_.size() < document.cases.size())
    case_texts_.push_back(text_of(case_texts_.size()));
  const Clock::time_point start = Clock::now();
  for (const std::size_t index : std::exchange(stale_, {})) {
    if (index < case_texts_.size()) case_texts_[index] = text_of(index);
  }
  file_.write(results::to_json_text(document, case_texts_));
  // A disk that stalls once must not leave the run unsaved for thirty times as long.
  const Clock::duration took = Clock::now() - start;
  next_save_ = Clock::now() + kWaitPerSave * std::min(took, slowest_save_);
  slowest_save_ = std::max(slowest_save_, took);
}

}  // namespace psbench::bench
