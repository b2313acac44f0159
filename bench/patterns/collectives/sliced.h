// The collectives that cut the vector into slices, and each slice into a segment for each owner.
// Slices are small, so that a sum moves on while it is still in cache.
#pragma once

#include "psbench/bench/patterns/collectives/collective.h"

namespace psbench::bench {

/// A seat has two tensors in one buffer, the input and then the result.
class SlicedCollective : public Collective {
 public:
  [[nodiscard]] const std::vector<Shard>& stripes() const final { return stripes_; }

 protected:
  explicit SlicedCollective(const Workload& workload);

  static constexpr std::uint32_t kTensors = 2;
  static std::uint32_t input(const Seat& seat) { return seat.first_tensor; }
  static std::uint32_t result(const Seat& seat) { return seat.first_tensor + 1; }

  [[nodiscard]] const std::vector<kernels::Range>& slices(const Seat& seat) const {
    return slices_[seat.stream];
  }
  /// It is empty for a rank that is no owner, or for the last ones if the slice is tiny.
  [[nodiscard]] kernels::Range segment_of(kernels::Range slice, std::uint32_t owner) const;
  [[nodiscard]] std::uint64_t segments() const { return segments_; }

  void add_tensors(const Seat& seat, TaskPlan& plan) const;
  /// For a reducing link, whose window has both tensors, or for a gathering one.
  [[nodiscard]] Channel channel(const Seat& seat, std::uint32_t from, std::uint32_t to,
                                std::uint64_t id, bool gathering) const;
  [[nodiscard]] std::uint64_t result_offset(const Seat& seat) const {
    return padded(stripes_[seat.stream].bytes());
  }

  void spot_check(const Seat& seat, Steps& steps) const;
  /// Gives the first link's program all but its operation.
  void fill_and_verify(const Seat& seat, Program& program) const;

 private:
  void cut_into_slices(Shard stripe);
  /// Calls visit(contents, parts) for each kind of contents that the rank's result has.
  template <class Visit>
  void for_each_result(const Seat& seat, Visit visit) const;

  std::vector<Shard> stripes_;
  std::vector<std::vector<kernels::Range>> slices_;  // Of each stripe.
  std::uint64_t segments_ = 0;
  std::vector<std::uint64_t> bucket_ends_;
};

}  // namespace psbench::bench
