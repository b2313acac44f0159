// What a tensor holds, in a form that sums keep. docs/methodology.md explains the scheme.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "psbench/kernels/test_values.h"

namespace psbench::bench {

/// Each chunk begins with stamps, which have an owner each. The rest is test values of this weight.
struct Contents {
  std::uint32_t weight = 0;
  std::uint32_t own_stamp = 0;
  /// The other owners' stamps: a range, where they were read while their owners changed them.
  std::uint32_t others_low = 0;
  std::uint32_t others_high = 0;
  bool others_known = true;
};

// The numbers 8 to 31 differ in one byte only, in every element type. So a stamp that changes
// while a transport copies it cannot tear.
constexpr std::uint32_t kBlankStamp = 8;
constexpr std::uint32_t kLastStamp = 31;
constexpr std::uint32_t kStampCycle = kLastStamp - kBlankStamp;

constexpr std::uint32_t kWorkerWeights = 8;

/// What a sender puts in its stamps in this round.
constexpr std::uint32_t stamp_in(std::uint64_t round) {
  return kBlankStamp + 1 + static_cast<std::uint32_t>(round % kStampCycle);
}

constexpr std::uint32_t weight_of(std::uint32_t worker) { return 1 + worker % kWorkerWeights; }

constexpr std::uint32_t sum_of_weights(std::uint32_t workers) {
  std::uint32_t sum = 0;
  for (std::uint32_t worker = 0; worker < workers; ++worker) sum += weight_of(worker);
  return sum;
}

/// The same, for a stamp to which every rank adds its own. In bfloat16 only a power of two can be
/// added up that often, and with the other sign a stale one is never rounded away.
constexpr std::uint32_t summed_stamp_in(kernels::DType dtype, std::uint64_t round) {
  if (dtype != kernels::DType::BFloat16) return stamp_in(round);
  const std::uint32_t power = 1U << round % kStampCycle;
  return round % 2 == 0 ? power : 0 - power;
}

/// Up to these, the types hold every whole number.
constexpr std::uint64_t kLargestInFloat32 = 1 << 24;
constexpr std::uint64_t kLargestInBFloat16 = 256;

/// As small as keeps sums of this weight exact, so that most of the mantissa is in use.
constexpr std::uint32_t hash_shift_for(kernels::DType dtype, std::uint64_t heaviest) {
  if (dtype == kernels::DType::Int32) return 0;
  const std::uint64_t largest =
      dtype == kernels::DType::Float32 ? kLargestInFloat32 : kLargestInBFloat16;
  const std::uint64_t hashes = std::max<std::uint64_t>(largest / heaviest, 1) + 1;
  return 33 - static_cast<std::uint32_t>(std::bit_width(hashes));
}

/// How a sum that is added to again and again stays exact: it grows for `rises` passes, and then
/// takes the addend away and adds it in turn.
struct Swing {
  std::uint64_t rises = UINT64_MAX;

  [[nodiscard]] constexpr kernels::Sign sign_in(std::uint64_t pass) const {
    return pass < rises || (pass - rises) % 2 == 1 ? kernels::Sign::Plus : kernels::Sign::Minus;
  }
  /// How many addends the sum holds.
  [[nodiscard]] constexpr std::uint64_t net_after(std::uint64_t passes) const {
    return passes <= rises ? passes : rises - (passes - rises) % 2;
  }
};

}  // namespace psbench::bench
