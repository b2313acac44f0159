#include "psbench/bench/patterns/scatter.h"

#include <cmath>
#include <numeric>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

// A stride of the golden section spreads any number of blocks evenly.
std::uint64_t golden_part(std::uint64_t whole) {
  return static_cast<std::uint64_t>(0.381966 * static_cast<double>(whole));
}

}  // namespace

std::uint64_t Scatter::touched_of(std::uint64_t blocks, double share) {
  const std::uint64_t nearest = std::llround(share * static_cast<double>(blocks));
  return std::min(blocks, std::max<std::uint64_t>(1, nearest));
}

Scatter::Scatter(std::uint64_t block_words, std::uint64_t blocks, double share)
    : block_words_(block_words),
      blocks_(blocks),
      touched_(touched_of(blocks, share)),
      stride_(golden_part(blocks) + 1),
      // The rotation is less than the number of untouched blocks. Otherwise a round could move a
      // block twice, or repeat the previous round.
      rotation_(golden_part(blocks - touched_)) {
  if (blocks > (1ULL << 62) / blocks / block_words)
    throw UsageError("a shard has too many blocks; raise --block or --ps, or lower --data-mb");
  while (std::gcd(stride_, blocks) != 1) ++stride_;
}

kernels::Range Scatter::column(const Run& run, std::uint64_t offset) const {
  const std::uint64_t rotated = (run.position + run.pass % blocks_ * rotation_) % blocks_;
  const std::uint64_t begin = rotated * stride_ % blocks_ * block_words_ + offset;
  const std::uint64_t stride = stride_ * block_words_;
  return {begin, begin + run.count * stride, stride, blocks_ * block_words_};
}

std::optional<Scatter::Move> Scatter::latest_move(std::uint64_t rounds,
                                                  std::uint64_t position) const {
  const std::uint64_t pass = pass_after(rounds);
  if (position < rounds * touched_ % blocks_)
    return Move{pass, (pass * blocks_ + position) / touched_};
  if (pass == 0) return std::nullopt;
  return Move{pass - 1, ((pass - 1) * blocks_ + (position + rotation_) % blocks_) / touched_};
}

}  // namespace psbench::bench
