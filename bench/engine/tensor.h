#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "psbench/bench/patterns/plan.h"
#include "psbench/kernels/kernels.h"
#include "psbench/transport/region.h"
#include "psbench/transport/waiter.h"

namespace psbench::bench {

/// A planned tensor, in a transport's region. A `round` argument selects that round's copy of the
/// tensor, and an `owner` argument selects that owner's stamps.
class Tensor {
 public:
  Tensor(const TensorPlan& plan, const transport::Region& buffer, kernels::Kernels& kernels,
         Verification verification);

  [[nodiscard]] const TensorPlan& plan() const { return plan_; }
  [[nodiscard]] const Shard& shard() const { return plan_.shard; }
  [[nodiscard]] kernels::DType dtype() const { return test_data_.dtype; }
  [[nodiscard]] std::byte* at(std::uint64_t round, std::uint64_t word = 0) const {
    return data_ + copy_in(round, plan_.copies) * padded(shard().bytes()) +
           word * kernels::kWordBytes;
  }

  /// `test_data` describes the test values of the whole vector, not only of this shard.
  void fill(std::uint64_t round, const kernels::TestValues& test_data, const step::Fill& fill,
            transport::Waiter& progress);
  [[nodiscard]] const Contents& filled() const { return filled_; }
  [[nodiscard]] std::uint64_t filled_in_round() const { return filled_in_round_; }

  void stamp(std::uint64_t round, const step::Stamp& stamp);
  void stamp(const step::StampPart& stamp);
  void unstamp(std::uint64_t word);
  void copy(std::uint64_t round, const Tensor& source, kernels::Range range);

  /// Returns the bit patterns that the tensor must hold if it has these contents.
  [[nodiscard]] kernels::Expectation expectation(const Contents& contents,
                                                 std::uint32_t owner) const;
  [[nodiscard]] kernels::Runs blocks(const Scatter::Run& run) const {
    return {shard().scatter.column(run, 0), shard().scatter.block_words()};
  }

  /// Calls visit(runs, pass) for what the round moves, within `parts` unless that is null.
  template <class Visit>
  void for_each_moved(std::uint64_t round, const Parts* parts, Visit visit) const {
    const auto bucket = [&](std::uint64_t begin, std::uint64_t end) {
      visit(kernels::Runs::one(begin, end), round);
    };
    if (shard().scatter) {
      shard().scatter.for_each_run(round,
                                   [&](const Scatter::Run& run) { visit(blocks(run), run.pass); });
    } else if (parts != nullptr) {
      for (const kernels::Range& part : *parts)
        shard().for_each_bucket(part.begin, part.end, bucket);
    } else {
      shard().for_each_bucket(bucket);
    }
  }

  /// Cuts words [begin, end) at multiples of the kernels' tile, and calls visit(begin, end).
  template <class Visit>
  void for_each_tile(std::uint64_t begin, std::uint64_t end, transport::Waiter& progress,
                     Visit visit) const {
    while (begin < end) {
      const std::uint64_t stop = end <= tile_ ? end : std::min(end, (begin / tile_ + 1) * tile_);
      if (progress.cancelled()) throw transport::Cancelled();
      visit(begin, stop);
      progress.note_progress();
      begin = stop;
    }
  }

  /// Works as for_each_tile() does, but locks each tile against other links' adds. Returns the time
  /// spent waiting for those locks.
  template <class Visit>
  transport::Clock::duration for_each_locked_tile(std::uint64_t begin, std::uint64_t end,
                                                  transport::Waiter& progress, Visit visit) {
    transport::Clock::duration held_up{};
    for_each_tile(begin, end, progress, [&](std::uint64_t first, std::uint64_t stop) {
      std::unique_lock<std::mutex> lock;
      if (!locks_.empty()) held_up += lock_tile(first, lock, progress.clock());
      visit(first, stop);
      if (lock) kernels_.finish();
    });
    return held_up;
  }

 private:
  struct alignas(64) TileLock {
    std::mutex mutex;
  };

  /// Locks the tile that has this word, and returns how long it had to wait.
  transport::Clock::duration lock_tile(std::uint64_t word, std::unique_lock<std::mutex>& lock,
                                       const transport::CycleClock& clock);

  TensorPlan plan_;
  std::byte* data_;
  kernels::TestValues test_data_;
  Contents filled_;
  std::uint64_t filled_in_round_ = 0;
  kernels::StampLayout stamps_;
  kernels::Kernels& kernels_;
  std::uint64_t tile_;
  std::vector<TileLock> locks_;
};

}  // namespace psbench::bench
