// What the collectives have in common. The workers are the ranks, and each stream is a collective
// of its own, on one pipeline.
#pragma once

#include <cstdint>
#include <vector>

#include "psbench/bench/patterns/collectives/rank_weights.h"
#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {

class Collective : public Pattern {
 public:
  [[nodiscard]] Accounting accounting() const override;
  [[nodiscard]] kernels::TestValues unit() const final;

 protected:
  explicit Collective(const Workload& workload);

  /// One rank's place in one stream. The task's links, tensors and counters go stream by stream.
  struct Seat {
    std::uint32_t rank = 0;
    std::uint32_t stream = 0;
    std::uint32_t first_link = 0;
    std::uint32_t first_tensor = 0;
    std::uint32_t first_counter = 0;

    /// Rises once in a round, when the input is ready and the round before is over.
    [[nodiscard]] std::uint32_t begun() const { return first_counter; }
    [[nodiscard]] std::uint32_t counter(std::uint32_t own) const {
      return first_counter + kCommonCounters + own;
    }
  };
  static constexpr std::uint32_t kCommonCounters = 2;

  /// A link that carries data one way.
  struct Channel {
    std::uint32_t from = 0;
    std::uint32_t to = 0;
    std::uint64_t id = 0;
    const char* purpose = "";
    WindowPlan window;  ///< Its outbox or inbox. For an end that adds, only the size counts.
    bool lands = false;
    std::uint64_t chunk = 0;
  };
  static LinkPlan link_plan(const Seat& seat, const Channel& channel);

  /// The steps with which a seat's first link begins each operation. It stamps the input.
  [[nodiscard]] Steps opening(const Seat& seat, std::uint32_t input) const;
  /// A link's last step, if the operation has to wait for it.
  [[nodiscard]] step::Post done(const Seat& seat) const;
  /// The first link's last steps. `links` is how many are waited for in a stream.
  void close(const Seat& seat, std::uint64_t links, Steps& steps) const;

  static TensorPlan input_tensor(const Seat& seat, const Shard& shard);
  [[nodiscard]] Contents first_input(std::uint32_t rank) const;
  /// The sum of the inputs of `count` ranks from `first` on, around the ring.
  [[nodiscard]] ContentsByRound sum_of(std::uint32_t first, std::uint32_t count) const {
    return weights_.contents(weights_.of(first, count));
  }
  [[nodiscard]] ContentsByRound input_of(std::uint32_t rank) const { return sum_of(rank, 1); }
  /// The part of the result that this rank makes.
  [[nodiscard]] ContentsByRound result_from(std::uint32_t owner) const {
    return reduces_ ? sum_of(0, ranks_) : input_of(owner);
  }

  const Workload& workload_;
  std::uint32_t ranks_;
  bool reduces_;          ///< Whether the result is a sum.
  bool gathers_;          ///< Whether every rank ends with the whole of it.
  std::uint32_t owners_;  ///< The first ranks, each of which makes a part of the result.
  RankWeights weights_;
};

}  // namespace psbench::bench
