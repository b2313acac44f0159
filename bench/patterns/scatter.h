// Which blocks of a sparse tensor each round moves.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "psbench/kernels/test_values.h"

namespace psbench::bench {

/// Successive rounds take their blocks from successive passes over the tensor. A pass visits each
/// block once, with a stride of about 0.38 of the tensor. If enough blocks are untouched, each pass
/// begins at a different block. A block's pass thus counts its moves, as a dense tensor's round
/// does.
class Scatter {
 public:
  /// Blocks that follow each other in a pass.
  struct Run {
    std::uint64_t pass = 0;
    std::uint64_t position = 0;
    std::uint64_t count = 0;
  };

  /// Rounds the share to the nearest number of blocks, which is at least one if there are any.
  static std::uint64_t touched_of(std::uint64_t blocks, double share);

  Scatter() = default;
  /// Throws UsageError if there are so many blocks that its arithmetic would overflow.
  Scatter(std::uint64_t block_words, std::uint64_t blocks, double share);

  /// False for a dense tensor.
  explicit operator bool() const { return blocks_ > 0; }
  [[nodiscard]] std::uint64_t block_words() const { return block_words_; }
  [[nodiscard]] std::uint64_t blocks() const { return blocks_; }
  [[nodiscard]] std::uint64_t touched() const { return touched_; }

  /// The word at this offset in each of the run's blocks.
  [[nodiscard]] kernels::Range column(const Run& run, std::uint64_t offset) const;

  /// Visits the one or two runs of a round.
  template <class Visit>
  void for_each_run(std::uint64_t round, Visit visit) const {
    const std::uint64_t first = round * touched_;
    const Run run{first / blocks_, first % blocks_, std::min(touched_, blocks_ - first % blocks_)};
    visit(run);
    if (run.count < touched_) visit(Run{run.pass + 1, 0, touched_ - run.count});
  }

  /// A block's latest move.
  struct Move {
    std::uint64_t pass = 0;
    std::uint64_t round = 0;
  };
  /// Returns the latest move, after `rounds` rounds, of the block at this position in the current
  /// pass.
  [[nodiscard]] std::optional<Move> latest_move(std::uint64_t rounds, std::uint64_t position) const;
  [[nodiscard]] std::uint64_t pass_after(std::uint64_t rounds) const {
    return rounds * touched_ / blocks_;
  }

 private:
  std::uint64_t block_words_ = 0;
  std::uint64_t blocks_ = 0;
  std::uint64_t touched_ = 0;
  std::uint64_t stride_ = 1;
  std::uint64_t rotation_ = 0;  // How far each pass begins ahead of the last.
};

}  // namespace psbench::bench
