// Describes what a tensor holds, in a form that also fits sums. See docs/reference/methodology.md.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "psbench/kernels/expectation.h"

namespace psbench::bench {

enum class OtherStamps : std::uint8_t {
  InRange,   ///< From `others_low` to `others_high`.
  Changing,  ///< Their owners change them concurrently, so any valid stamp is right.
  Unknown,
};

/// The test values times `weight`, interleaved with stamps. Each stamp belongs to one owner.
struct Contents {
  std::uint32_t weight = 0;
  std::uint32_t own_stamp = 0;
  std::uint32_t others_low = 0;
  std::uint32_t others_high = 0;
  OtherStamps others = OtherStamps::InRange;
};

// The numbers 64 to 127 differ in one byte only, in every element type. So a stamp that changes
// while a transport copies it cannot tear.
constexpr std::uint32_t kBlankStamp = 64;
constexpr std::uint32_t kLastStamp = 127;
constexpr std::uint32_t kStampCycle = 23;

constexpr std::uint32_t kWorkerWeights = 8;

/// What a sender puts in its stamps in this round. The lowest bit is a parity bit, so that a
/// flipped bit shows even where the round is not known.
constexpr std::uint32_t stamp_in(std::uint64_t round) {
  const auto number = static_cast<std::uint32_t>(1 + round % kStampCycle);
  return kBlankStamp + 2 * number + kernels::parity_of(number);
}

constexpr kernels::Bounds any_stamp(kernels::DType dtype) {
  const std::uint32_t low = kernels::encode(dtype, kBlankStamp);
  const std::uint32_t high = kernels::encode(dtype, kLastStamp);
  return {low, high, low ^ high};
}

constexpr std::uint32_t weight_of(std::uint32_t worker) { return 1 + worker % kWorkerWeights; }

constexpr std::uint32_t sum_of_weights(std::uint32_t workers) {
  std::uint32_t sum = 0;
  for (std::uint32_t worker = 0; worker < workers; ++worker) sum += weight_of(worker);
  return sum;
}

/// The types represent every integer up to these limits exactly.
constexpr std::uint64_t kLargestInFloat32 = 1 << 24;
constexpr std::uint64_t kLargestInBFloat16 = 256;

/// Returns the smallest shift that keeps sums of this weight exact, so that the test values use
/// most of the mantissa.
constexpr std::uint32_t hash_shift_for(kernels::DType dtype, std::uint64_t heaviest) {
  if (dtype == kernels::DType::Int32) return 0;
  const std::uint64_t largest =
      dtype == kernels::DType::Float32 ? kLargestInFloat32 : kLargestInBFloat16;
  const std::uint64_t hashes = std::max<std::uint64_t>(largest / heaviest, 1) + 1;
  return 33 - static_cast<std::uint32_t>(std::bit_width(hashes));
}

/// Keeps a running sum exact. The sum grows for `rises` passes, and from then on the addend is
/// alternately subtracted and added.
struct Swing {
  std::uint64_t rises = UINT64_MAX;

  [[nodiscard]] constexpr kernels::Sign sign_in(std::uint64_t pass) const {
    return pass < rises || (pass - rises) % 2 == 1 ? kernels::Sign::Plus : kernels::Sign::Minus;
  }
  /// Returns the number of additions minus the number of subtractions.
  [[nodiscard]] constexpr std::uint64_t net_after(std::uint64_t passes) const {
    return passes <= rises ? passes : rises - (passes - rises) % 2;
  }
};

}  // namespace psbench::bench
