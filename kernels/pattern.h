// The test data, element by element. Constexpr, so that host and GPU code share it.
#pragma once

#include <bit>
#include <cstdint>

namespace psbench::kernels {

enum class DType : std::uint8_t { Int32, Float32 };

constexpr std::uint64_t kElementBytes = 4;

/// Element i holds `weight` times an odd hash of its position. A sum of such tensors is the
/// pattern of the summed weights, so any number of adds is checked in one pass.
struct Pattern {
  DType dtype = DType::Int32;
  std::uint32_t weight = 1;
  std::uint32_t shift = 0;   ///< Narrows the hash, so that float32 sums stay exact.
  std::uint64_t origin = 0;  ///< Position of element 0. The hash repeats every 2^32 elements.
};

/// The first `width` of every `stride` elements, which a check leaves out.
struct Gaps {
  std::uint64_t stride = 1;
  std::uint64_t width = 0;

  [[nodiscard]] constexpr bool contains(std::uint64_t index) const {
    return index % stride < width;
  }
};

/// Elements begin, begin + stride, ... before end.
struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t stride = 1;

  [[nodiscard]] constexpr std::uint64_t count() const {
    return begin < end ? (end - begin - 1) / stride + 1 : 0;
  }
};

/// Bit patterns from low to high. Non-negative floats order as their bits do.
struct Bounds {
  std::uint32_t low = 0;
  std::uint32_t high = 0;

  [[nodiscard]] constexpr bool contains(std::uint32_t bits) const {
    return bits - low <= high - low;
  }
};

constexpr std::uint32_t kHashFirstFactor = 0x9E3779B1;
constexpr std::uint32_t kHashSecondFactor = 0x85EBCA6B;
constexpr int kHashFold = 15;

/// How an element of this type stores a whole number. int32 wraps.
constexpr std::uint32_t encode(DType dtype, std::uint32_t number) {
  if (dtype == DType::Int32) return number;
  return std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<std::int32_t>(number)));
}

constexpr std::uint32_t element_bits(const Pattern& pattern, std::uint64_t index) {
  std::uint32_t hash = static_cast<std::uint32_t>(pattern.origin + index) * kHashFirstFactor;
  hash = (hash ^ (hash >> kHashFold)) * kHashSecondFactor;
  return encode(pattern.dtype, ((hash >> pattern.shift) | 1U) * pattern.weight);
}

}  // namespace psbench::kernels
