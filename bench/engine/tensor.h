#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "psbench/bench/patterns/plan.h"
#include "psbench/kernels/kernels.h"
#include "psbench/transport/region.h"
#include "psbench/transport/waiter.h"

namespace psbench::bench {

/// A planned tensor, in a transport's region. Methods that take a round act on that round's copy,
/// and those that take an owner on its stamps. The checks throw VerificationError, naming the
/// place.
class Tensor {
 public:
  Tensor(const TensorPlan& plan, const transport::Region& buffer, kernels::Kernels& kernels);

  [[nodiscard]] const Shard& shard() const { return plan_.shard; }

  /// `unit` has the type, the shift and the origin of the whole vector's test values.
  void fill(std::uint64_t round, const kernels::TestValues& unit, const step::Fill& fill,
            transport::Waiter& progress);
  void stamp(std::uint64_t round, std::uint32_t owner);
  void copy(std::uint64_t round, const Tensor& source, kernels::Range range);

  /// Sets words from `first` on to the augend's plus or minus the addend's. Returns how long other
  /// adders held it up.
  transport::Clock::duration add(std::uint64_t round, std::uint64_t first, const Tensor& augend,
                                 std::span<const std::byte> addend, kernels::Sign sign,
                                 transport::Waiter& progress);

  void spot_check(std::uint64_t round, const step::SpotCheck& check) const;
  void verify(StepRange timed, const step::Verify& check, transport::Waiter& progress) const;

 private:
  struct alignas(64) TileLock {
    std::mutex mutex;
  };

  /// Chunks of one copy that hold the same contents: a dense range, or else a run of blocks.
  struct Stretch {
    std::byte* data = nullptr;
    kernels::Range range;
    Scatter::Run run;
  };

  [[nodiscard]] std::byte* data(std::uint64_t round) const {
    return plan_.copies == 1 ? data_ : data_ + round % plan_.copies * padded(shard().bytes());
  }
  [[nodiscard]] kernels::TestValues values(const Contents& contents) const;
  /// Calls visit(stretch, pass) for what the round moves.
  template <class Visit>
  void for_each_stretch(std::uint64_t round, const std::optional<Parts>& parts, Visit visit) const;
  /// Calls visit(range) for the word at this offset in each chunk.
  template <class Visit>
  void for_each_column(const Stretch& stretch, std::uint64_t offset, Visit visit) const;
  void set_stamps(const Stretch& stretch, std::uint32_t owner, std::uint32_t number);
  void check_stamps(const Stretch& stretch, std::uint32_t owner, kernels::Bounds numbers) const;
  void verify_blocks(std::uint64_t rounds, const step::Verify& check,
                     transport::Waiter& progress) const;
  void verify_stretch(const Stretch& stretch, const Contents& contents, std::uint32_t owner,
                      transport::Waiter& progress) const;
  /// The range and the gaps count from `base`.
  void check_values(const Stretch& stretch, const Contents& contents, kernels::Range range,
                    std::uint64_t base = 0, kernels::Gaps gaps = {}) const;
  [[noreturn]] void fail(kernels::Mismatch mismatch, kernels::Bounds expected) const;

  TensorPlan plan_;
  std::byte* data_;
  kernels::TestValues unit_;
  Contents filled_;
  std::uint64_t filled_in_round_ = 0;
  kernels::Gaps stamps_;
  kernels::Kernels& kernels_;
  std::vector<TileLock> locks_;
};

}  // namespace psbench::bench
