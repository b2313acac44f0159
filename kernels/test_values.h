// Defines each word of the test data. It is all constexpr, so that host and GPU code share it.
#pragma once

#include <bit>
#include <cstdint>

namespace psbench::kernels {

enum class DType : std::uint8_t { Int32, Float32, BFloat16 };
enum class Sign : std::uint8_t { Plus, Minus };

/// Tensors are counted in words. A word holds one element, or two of bfloat16.
constexpr std::uint64_t kWordBytes = 4;

constexpr std::uint64_t element_bytes(DType dtype) { return dtype == DType::BFloat16 ? 2 : 4; }

constexpr std::uint64_t words_for(DType dtype, std::uint64_t elements) {
  return (elements * element_bytes(dtype) + kWordBytes - 1) / kWordBytes;
}

/// Word i holds `weight` times an odd hash of its position. A sum of such tensors is again such a
/// tensor, with the weights summed, so any number of adds is checked in one pass.
struct TestValues {
  DType dtype = DType::Int32;
  std::uint32_t weight = 1;  ///< A negative weight wraps modulo 2^32.
  std::uint32_t shift = 0;   ///< Narrows the hash of floating-point types, to keep sums exact.
  std::uint64_t origin = 0;  ///< Position of word 0. The hash repeats every 2^31 words.
};

/// Words begin, begin + stride, ... before end.
struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t stride = 1;
  std::uint64_t wrap = 0;  ///< If it is not 0, indices are taken modulo this, which scatters them.

  [[nodiscard]] constexpr std::uint64_t count() const {
    if (begin >= end) return 0;
    return end - begin <= stride ? 1 : (end - begin - 1) / stride + 1;
  }
  [[nodiscard]] constexpr std::uint64_t at(std::uint64_t number) const {
    const std::uint64_t index = begin + number * stride;
    return wrap == 0 ? index : index % wrap;
  }
};

constexpr std::uint32_t kHashFirstFactor = 0x9E3779B1;
constexpr std::uint32_t kHashSecondFactor = 0x85EBCA6B;
constexpr int kHashFold = 15;

// A bfloat16 is the upper half of a float32.
constexpr int kHalfBits = 16;
constexpr std::uint32_t kUpperHalf = 0xFFFF0000;
constexpr std::uint32_t kTopBit = 0x80000000;
// Each half of a hash picks one of eight mantissas. Those are too few to tell positions apart, so
// it also picks a sign and a scale from 2^-16 to 2^15. Scaling by a power of two keeps sums exact.
constexpr std::uint32_t kMantissas = 8;
constexpr std::uint32_t kMantissaChoice = 0x000E;
constexpr std::uint32_t kSignAndScale = 0x8F80;
constexpr float kLeastScale = 0x1p-16F;

constexpr float as_float(std::uint32_t number) {
  return static_cast<float>(static_cast<std::int32_t>(number));
}

/// How a word of this type stores a whole number. int32 wraps, and bfloat16 uses the first element.
constexpr std::uint32_t encode(DType dtype, std::uint32_t number) {
  if (dtype == DType::Int32) return number;
  return std::bit_cast<std::uint32_t>(as_float(number)) >>
         (dtype == DType::BFloat16 ? kHalfBits : 0);
}

/// A bfloat16 test value at the smallest scale. Its digits begin with a one, since the last bits of
/// a small addend would be rounded away.
constexpr std::uint32_t unscaled_bfloat16(const TestValues& values, std::uint32_t mantissa) {
  const std::uint32_t digits = (((mantissa * kHashFirstFactor) | kTopBit) >> values.shift) | 1U;
  return std::bit_cast<std::uint32_t>(as_float(digits * values.weight) * kLeastScale) >> kHalfBits;
}

/// Addends that cancel leave +0, which has neither a sign nor a scale.
constexpr std::uint32_t sign_and_scale_bits(const TestValues& values) {
  return values.weight == 0 ? 0 : kSignAndScale;
}

constexpr std::uint32_t bfloat16_value(const TestValues& values, std::uint32_t half) {
  return (unscaled_bfloat16(values, (half & kMantissaChoice) / 2) +
          (half & sign_and_scale_bits(values))) &
         ~kUpperHalf;
}

/// The hash of positions. It differs for any 2^31 positions in a row, and a loop gets each next
/// value by two additions, which lets the check keep up with a copy.
constexpr std::uint32_t odd_quadratic(std::uint32_t position) {
  return 1 + 2 * position * (kHashFirstFactor + 2 * kHashSecondFactor * position);
}

constexpr std::uint32_t word_bits(const TestValues& values, std::uint64_t index) {
  const std::uint32_t hash = odd_quadratic(static_cast<std::uint32_t>(values.origin + index));
  if (values.dtype == DType::Int32) return hash * values.weight;
  if (values.dtype == DType::Float32)
    return encode(values.dtype, ((hash >> values.shift) | 1U) * values.weight);
  // The hash's lower half repeats too soon by itself.
  const std::uint32_t upper = hash >> kHalfBits;
  return bfloat16_value(values, upper) << kHalfBits | bfloat16_value(values, hash ^ upper);
}

constexpr std::uint32_t add_float_bits(std::uint32_t x, std::uint32_t y, Sign sign) {
  return std::bit_cast<std::uint32_t>(std::bit_cast<float>(x) +
                                      std::bit_cast<float>(sign == Sign::Plus ? y : y ^ kTopBit));
}

/// Rounds to nearest, ties to even. The result stays in the upper half.
constexpr std::uint32_t round_to_bfloat16(std::uint32_t bits) {
  return (bits + 0x7FFF + (bits >> kHalfBits & 1U)) & kUpperHalf;
}

constexpr std::uint32_t add_words(DType dtype, std::uint32_t x, std::uint32_t y, Sign sign) {
  if (dtype == DType::Int32) return sign == Sign::Plus ? x + y : x - y;
  if (dtype == DType::Float32) return add_float_bits(x, y, sign);
  return round_to_bfloat16(add_float_bits(x & kUpperHalf, y & kUpperHalf, sign)) |
         round_to_bfloat16(add_float_bits(x << kHalfBits, y << kHalfBits, sign)) >> kHalfBits;
}

}  // namespace psbench::kernels
