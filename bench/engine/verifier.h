#pragma once

#include <memory>
#include <span>
#include <utility>

#include "psbench/bench/engine/tensor.h"
#include "psbench/bench/engine/time_sampler.h"

namespace psbench::bench {

/// Words of a tensor that travel as one message, or as a run of them.
struct Chunk {
  std::uint64_t round = 0;
  std::uint64_t pass = 0;  ///< This is as in a ChunkRun.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// Copies or adds what one link receives, and checks it. It throws VerificationError, with the
/// position of the fault, no later than the end of the transfer or step.
class Verifier {
 public:
  Verifier(Verification verification, kernels::Kernels& kernels, bool on_gpu,
           transport::Waiter& progress);

  void stamp(Tensor& tensor, std::uint64_t round, const step::Stamp& stamp);
  void stamp(Tensor& tensor, const step::StampPart& stamp);

  /// Checks a chunk that the transport has already written to its destination.
  void landed(const Tensor& tensor, const step::Land& land, const Chunk& chunk);
  /// land() copies, and add() adds, a part of a chunk from the transport's own buffer, and both
  /// check it. That part belongs at `word` of the tensor.
  void land(const Tensor& tensor, const step::Land& land, const Chunk& chunk, std::uint64_t word,
            std::span<const std::byte> view);
  void add(Tensor& tensor, const Tensor& augend, const step::Add& add, const Chunk& chunk,
           std::uint64_t word, std::span<const std::byte> view);
  void end_transfer(const Tensor& tensor, const step::Land& land);
  void end_transfer(const Tensor& tensor, const step::Add& add);

  void snapshot(Tensor& tensor, Tensor& source, std::uint64_t round);
  /// Returns the checksum of what was snapshotted or received since the last call, and resets it.
  std::uint32_t take_checksum() { return std::exchange(checksum_, 0); }
  void compare_checksum(const Tensor& tensor, std::uint64_t round, std::uint32_t senders);

  void spot_check(const Tensor& tensor, std::uint64_t round, const step::SpotCheck& check);
  void verify(const Tensor& tensor, StepRange timed, const step::Verify& check);

  /// A pass that both adds and checks counts as adding.
  struct Times {
    TimeSampler adding;
    TimeSampler verifying;
    transport::Clock::duration locked_out{};
  };
  Times& times() { return times_; }

 private:
  template <class Work>
  void time_verifying(std::uint64_t words, Work work);
  [[nodiscard]] bool checks(const Arrival& arrival) const {
    return checks_all_ && arrival.contents != nullptr;
  }
  const kernels::Expectation& expectation(const Tensor& tensor, const Arrival& arrival,
                                          std::uint64_t pass);
  void check_landed(const Tensor& tensor, const step::Land& land);
  void check_runs(const Tensor& tensor, std::uint64_t round, const kernels::Runs& runs,
                  const kernels::Expectation& expected);
  void verify_blocks(const Tensor& tensor, std::uint64_t rounds, const step::Verify& check);
  /// Throws if the checker found a mismatch. `round` is empty if the round of the damage is
  /// unknown.
  void collect(const Tensor& tensor, std::optional<std::uint64_t> round);

  bool checks_all_;
  bool on_gpu_;
  kernels::Kernels& kernels_;
  std::unique_ptr<kernels::Checker> checker_;
  transport::Waiter& progress_;
  Times times_;

  std::uint64_t round_ = 0;
  Chunk unchecked_;  // Adjacent chunks that have arrived, and will be checked together.
  std::optional<std::uint64_t> expected_pass_;
  kernels::Expectation expected_;
  std::uint32_t checksum_ = 0;
};

}  // namespace psbench::bench
