#pragma once

#include <set>
#include <string>
#include <vector>

#include "psbench/base/output_file.h"
#include "psbench/bench/system/time.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// Keeps a run's result file up to date, at a small share of the run's time. A file that was there
/// before is not replaced until something has been measured.
class ResultStore {
 public:
  /// Claims the file, and throws FileError if it cannot.
  explicit ResultStore(const std::string& name);

  [[nodiscard]] bool resumable() const { return file_.rewritable(); }
  [[nodiscard]] bool holds_measurements() const;
  [[nodiscard]] bool spares_old_file() const { return spares_old_file_; }
  [[nodiscard]] bool has_changed() const { return changed_; }
  /// Lets the old file be overwritten. Dry runs and resumed runs call this.
  void allow_replacing() { spares_old_file_ = false; }

  /// Saves all of a document at once, unless the output is a stream. Throws WriteError.
  void save(results::Document& document);
  /// Saves if a save is due; call save() first. If writing fails, it warns and the run goes on.
  void note_change(results::Document& document, const results::Case& changed);
  /// This overload is for `psbench check`, which has no cases.
  void note_change(results::Document& document);
  /// Saves for the last time, to a stream too. Throws WriteError and Interrupted.
  void close(results::Document& document);

 private:
  void write_if_due(results::Document& document);
  void write(results::Document& document);

  std::string name_;
  OutputFile file_;
  bool spares_old_file_;
  bool changed_ = false;
  bool warned_ = false;
  std::vector<std::string> case_texts_;
  std::set<std::size_t> stale_;
  Clock::time_point next_save_;
  Clock::duration slowest_save_{};
};

}  // namespace psbench::bench
