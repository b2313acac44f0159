#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace psbench::bench {

/// Shows progress on standard error. A terminal gets a bar with the time left, and a log gets a
/// line now and then. The sizes in case names are made readable.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void update(std::uint64_t done, std::uint64_t total, const std::string& activity);
  /// Prints a line that stays.
  void say(const std::string& line);

 private:
  using Clock = std::chrono::steady_clock;

  void clear() const;

  bool terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_line_ = start_;
  std::uint64_t done_at_start_ = UINT64_MAX;
};

}  // namespace psbench::bench
