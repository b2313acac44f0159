#include "psbench/kernels/simd.h"

#include <hwy/cache_control.h>

#include <array>
#include <cstring>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "psbench/kernels/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace psbench::kernels::HWY_NAMESPACE {  // NOLINT(readability-identifier-naming)
namespace hn = hwy::HWY_NAMESPACE;

using Words = hn::ScalableTag<std::uint32_t>;
using OneWord = hn::CappedTag<std::uint32_t, 1>;

// Memory is accessed as bytes, which makes every alignment legal.
template <class D>
HWY_INLINE hn::Vec<D> load(D lanes, const std::byte* tensor, std::uint64_t index) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(tensor) + index * kWordBytes;
  if constexpr (HWY_TARGET == HWY_SCALAR) {
    hn::TFromD<D> word;
    std::memcpy(&word, bytes, kWordBytes);
    return hn::Set(lanes, word);
  } else {
    return hn::BitCast(lanes, hn::LoadU(hn::Repartition<std::uint8_t, D>(), bytes));
  }
}

template <class D>
HWY_INLINE void store(hn::Vec<D> values, D /*lanes*/, std::byte* tensor, std::uint64_t index) {
  auto* bytes = reinterpret_cast<std::uint8_t*>(tensor) + index * kWordBytes;
  if constexpr (HWY_TARGET == HWY_SCALAR) {
    const auto word = hn::GetLane(values);
    std::memcpy(bytes, &word, kWordBytes);
  } else {
    const hn::Repartition<std::uint8_t, D> as_bytes;
    hn::StoreU(hn::BitCast(as_bytes, values), as_bytes, bytes);
  }
}

// A whole vector that is streamed must be aligned.
template <bool kStreams, class D>
HWY_INLINE void write(hn::Vec<D> values, D lanes, std::byte* tensor, std::uint64_t index) {
  if constexpr (kStreams && !std::is_same_v<D, OneWord>) {
    hn::Stream(values, lanes, reinterpret_cast<std::uint32_t*>(tensor) + index);
  } else {
    store(values, lanes, tensor, index);
  }
}

template <Sign kSign, class V>
HWY_INLINE V plus(V x, V y) {
  if constexpr (kSign == Sign::Plus) return hn::Add(x, y);
  return hn::Sub(x, y);
}

template <Sign kSign, class D>
HWY_INLINE hn::Vec<D> add_floats(D lanes, hn::Vec<D> x, hn::Vec<D> y) {
  const hn::RebindToFloat<D> floats;
  return hn::BitCast(lanes, plus<kSign>(hn::BitCast(floats, x), hn::BitCast(floats, y)));
}

// Without SVE2, Highway 1.0's AverageRound loses the carry of its sum.
template <class V>
HWY_INLINE V average_rounded_up(V x, V y) {
#if HWY_TARGET == HWY_SVE || HWY_TARGET == HWY_SVE_256
  return hn::Sub(hn::Or(x, y), hn::ShiftRight<1>(hn::Xor(x, y)));
#else
  return hn::AverageRound(x, y);
#endif
}

// The vector form of add_words().
template <DType kType, Sign kSign, class D>
HWY_INLINE hn::Vec<D> sum_of(D lanes, hn::Vec<D> x, hn::Vec<D> y) {
  if constexpr (kType == DType::Int32) {
    return plus<kSign>(x, y);
  } else if constexpr (kType == DType::Float32) {
    return add_floats<kSign>(lanes, x, y);
  } else if constexpr (HWY_TARGET == HWY_SCALAR) {
    return hn::Set(lanes, add_words(kType, hn::GetLane(x), hn::GetLane(y), kSign));
  } else {
    const auto upper = hn::Set(lanes, kUpperHalf);
    const auto high = add_floats<kSign>(lanes, hn::And(x, upper), hn::And(y, upper));
    const auto low =
        add_floats<kSign>(lanes, hn::ShiftLeft<kHalfBits>(x), hn::ShiftLeft<kHalfBits>(y));
    // Both sums are rounded at once, in 16-bit lanes. The average keeps the carry out of rest +
    // 0x7FFF + odd, and that carry is the rounding increment.
    const hn::Repartition<std::uint16_t, D> halves;
    const auto cut =
        hn::OddEven(hn::BitCast(halves, high), hn::BitCast(halves, hn::ShiftRight<kHalfBits>(low)));
    const auto rest =
        hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<kHalfBits>(high)), hn::BitCast(halves, low));
    const auto bias = hn::OrAnd(hn::Set(halves, 0x7FFE), cut, hn::Set(halves, 1));
    return hn::BitCast(lanes, hn::Add(cut, hn::ShiftRight<15>(average_rounded_up(rest, bias))));
  }
}

// Software prefetch is needed: the core does not run far enough ahead to hide memory latency, and
// the hardware prefetchers may stop at the end of a page.
HWY_INLINE void prefetch_ahead(const std::byte* words, std::uint64_t index) {
  constexpr std::uintptr_t kDistance = 2 << 10;
  const auto ahead = reinterpret_cast<std::uintptr_t>(words) + index * kWordBytes + kDistance;
  __builtin_prefetch(reinterpret_cast<const void*>(ahead));  // NOLINT(performance-no-int-to-ptr)
}

// Calls visit(lanes, index) for all words, in vectors that are aligned at `written`.
template <class Visit>
HWY_INLINE void for_each_vector(const std::byte* written, std::uint64_t count, Visit visit) {
  const std::uint64_t step = hn::Lanes(Words());
  std::uint64_t index = 0;
  // Stores that straddle cache lines cost double, so walk up to a vector boundary first.
  const std::uint64_t past = reinterpret_cast<std::uintptr_t>(written) / kWordBytes % step;
  for (const std::uint64_t head = HWY_MIN(count, (step - past) % step); index < head; ++index)
    visit(OneWord(), index);
  for (; index + step <= count; index += step) visit(Words(), index);
  for (; index < count; ++index) visit(OneWord(), index);
}

// Calls work(type), whose argument has the element type as a compile-time constant.
template <class Work>
HWY_INLINE auto with_type(DType dtype, Work work) {
  if (dtype == DType::Int32) return work(std::integral_constant<DType, DType::Int32>());
  if (dtype == DType::Float32) return work(std::integral_constant<DType, DType::Float32>());
  return work(std::integral_constant<DType, DType::BFloat16>());
}

// Calls work(sign, streams), whose arguments are compile-time constants. Non-temporal stores save
// reading what the sum overwrites.
template <class Work>
HWY_INLINE auto with_kind(const Addition& addition, Work work) {
  constexpr std::integral_constant<Sign, Sign::Plus> kPlus;
  if (addition.sign == Sign::Minus)
    return work(std::integral_constant<Sign, Sign::Minus>(), std::false_type());
  if (addition.streams && reinterpret_cast<std::uintptr_t>(addition.sum) % kWordBytes == 0)
    return work(kPlus, std::true_type());
  return work(kPlus, std::false_type());
}

template <DType kType, Sign kSign, bool kStreams>
void add_as(Addition tensors, std::uint64_t count) {
  for_each_vector(tensors.sum, count, [tensors](auto lanes, std::uint64_t index) HWY_ATTR {
    prefetch_ahead(tensors.augend, index);
    prefetch_ahead(tensors.addend, index);
    write<kStreams>(sum_of<kType, kSign>(lanes, load(lanes, tensors.augend, index),
                                         load(lanes, tensors.addend, index)),
                    lanes, tensors.sum, index);
  });
  if constexpr (kStreams) hwy::FlushStream();
}

void add_vectors(DType dtype, const Addition& addition, std::uint64_t count) {
  with_type(dtype, [&](auto type) HWY_ATTR {
    with_kind(addition, [&](auto sign, auto streams) HWY_ATTR {
      add_as<decltype(type)::value, sign, streams>(addition, count);
    });
  });
}

template <class D>
HWY_INLINE hn::Vec<D> positions_from(D lanes, std::uint64_t first) {
  return hn::Add(hn::Iota(lanes, 0), hn::Set(lanes, static_cast<std::uint32_t>(first)));
}

// Returns odd_quadratic() times `factor`, for consecutive positions from `first`.
template <class D>
HWY_INLINE hn::Vec<D> hashes_from(D lanes, std::uint64_t first, std::uint32_t factor) {
  const auto positions = positions_from(lanes, first);
  const auto slope = hn::Add(hn::Set(lanes, 2 * kHashFirstFactor * factor),
                             hn::Mul(positions, hn::Set(lanes, 4 * kHashSecondFactor * factor)));
  return hn::Add(hn::Mul(positions, slope), hn::Set(lanes, factor));
}

// Calls visit(index, hashes) for each vector of words [index, end).
template <class D, class Visit>
HWY_INLINE void with_hashes(D lanes, std::uint64_t origin, std::uint32_t factor,
                            std::uint64_t index, std::uint64_t end, Visit visit) {
  const std::uint64_t step = hn::Lanes(lanes);
  auto hashes = hashes_from(lanes, origin + index, factor);
  auto difference = hn::Sub(hashes_from(lanes, origin + index + step, factor), hashes);
  // A quadratic's second difference is constant.
  const auto second =
      hn::Set(lanes, static_cast<std::uint32_t>(8 * step * step) * kHashSecondFactor * factor);
#pragma GCC unroll 2
  for (; index < end; index += step) {
    visit(index, hashes);
    hashes = hn::Add(hashes, difference);
    difference = hn::Add(difference, second);
  }
}

// Calls visit(index, expected) for each vector of words [begin, end), with its test values.
template <DType kType, class D, class Visit>
HWY_INLINE void with_values(D lanes, const TestValues& values, std::uint64_t begin,
                            std::uint64_t end, Visit visit) {
  if (begin == end) return;
  if constexpr (HWY_TARGET == HWY_SCALAR || std::is_same_v<D, OneWord>) {
    for (; begin < end; ++begin) visit(begin, hn::Set(lanes, word_bits(values, begin)));
  } else if constexpr (kType == DType::Int32) {
    with_hashes(lanes, values.origin, values.weight, begin, end, visit);
  } else if constexpr (kType == DType::Float32) {
    with_hashes(
        lanes, values.origin, 1, begin, end, [&](std::uint64_t index, auto hashes) HWY_ATTR {
          const auto digits =
              hn::Or(hn::ShiftRightSame(hashes, static_cast<int>(values.shift)), hn::Set(lanes, 1));
          const auto numbers =
              hn::BitCast(hn::RebindToSigned<D>(), hn::Mul(digits, hn::Set(lanes, values.weight)));
          visit(index, hn::BitCast(lanes, hn::ConvertTo(hn::RebindToFloat<D>(), numbers)));
        });
  } else {
    const hn::Repartition<std::uint16_t, D> halves;
    alignas(16) std::array<std::uint16_t, kMantissas> unscaled{};
    for (std::uint32_t each = 0; each < kMantissas; ++each)
      unscaled[each] = unscaled_bfloat16(values, each);
    const auto table = hn::LoadDup128(halves, unscaled.data());
    const auto sign_and_scale = hn::Set(halves, sign_and_scale_bits(values));
    with_hashes(
        lanes, values.origin, 1, begin, end, [&](std::uint64_t index, auto hashes) HWY_ATTR {
          const auto mixed =
              hn::BitCast(halves, hn::Xor(hashes, hn::ShiftRight<kHalfBits>(hashes)));
          // An entry's two bytes are at the chosen offset and the next.
          const auto bytes = hn::Add(
              hn::Mul(hn::And(mixed, hn::Set(halves, kMantissaChoice)), hn::Set(halves, 0x0101)),
              hn::Set(halves, 0x0100));
          visit(index, hn::BitCast(lanes, hn::Add(hn::TableLookupBytes(table, bytes),
                                                  hn::And(mixed, sign_and_scale))));
        });
  }
}

// Cuts the words into whole vectors that are aligned at `written`, and single words around them.
// Returns the wrapping sum of the lanes of part(lanes, begin, end).
template <class Part>
HWY_INLINE std::uint32_t total_of(const std::byte* written, std::uint64_t count, Part part) {
  const std::uint64_t step = hn::Lanes(Words());
  const std::uint64_t past = reinterpret_cast<std::uintptr_t>(written) / kWordBytes % step;
  const std::uint64_t head = HWY_MIN(count, (step - past) % step);
  const std::uint64_t tail = count - (count - head) % step;
  std::uint32_t total = hn::GetLane(part(OneWord(), 0, head));
  // With GCC and AVX-512, SumOfLanes ends in a signed add, which must not overflow.
  std::array<std::uint32_t, hn::MaxLanes(Words())> lanes{};
  hn::StoreU(part(Words(), head, tail), Words(), lanes.data());
  for (const std::uint32_t lane : lanes) total += lane;
  return total + hn::GetLane(part(OneWord(), tail, count));
}

// Counts the words that differ from the test values, and calls use(lanes, words, index) for all.
template <DType kType, class Use>
HWY_INLINE std::uint32_t count_differences(const std::byte* words, const std::byte* written,
                                           std::uint64_t count, TestValues values, Use use) {
  // A lane that is equal has all bits set, and so counts as -1.
  const auto minus_equal = [=](auto lanes, std::uint64_t begin, std::uint64_t end) HWY_ATTR {
    auto total = hn::Zero(lanes);
    with_values<kType>(lanes, values, begin, end, [&](std::uint64_t index, auto due) HWY_ATTR {
      prefetch_ahead(words, index);
      const auto found = load(lanes, words, index);
      use(lanes, found, index);
      total = hn::Add(total, hn::VecFromMask(lanes, hn::Eq(found, due)));
    });
    return total;
  };
  return static_cast<std::uint32_t>(count) + total_of(written, count, minus_equal);
}

template <DType kType>
void fill_as(std::byte* words, std::uint64_t count, TestValues values) {
  total_of(words, count, [=](auto lanes, std::uint64_t begin, std::uint64_t end) HWY_ATTR {
    with_values<kType>(lanes, values, begin, end, [=](std::uint64_t index, auto due) HWY_ATTR {
      store(due, lanes, words, index);
    });
    return hn::Zero(lanes);
  });
}

void fill_vectors(std::byte* words, std::uint64_t count, const TestValues& values) {
  with_type(values.dtype, [&](auto type) HWY_ATTR { fill_as<type>(words, count, values); });
}

std::uint32_t compare_vectors(const std::byte* words, std::uint64_t count,
                              const TestValues& values) {
  return with_type(values.dtype, [&](auto type) HWY_ATTR {
    return count_differences<type>(words, nullptr, count, values,
                                   [](auto, auto, std::uint64_t) HWY_ATTR {});
  });
}

template <DType kType, Sign kSign, bool kStreams>
std::uint32_t compare_and_add_as(Addition tensors, std::uint64_t count, const TestValues& values) {
  const std::uint32_t differences = count_differences<kType>(
      tensors.addend, tensors.sum, count, values,
      [tensors](auto lanes, auto addend, std::uint64_t index) HWY_ATTR {
        prefetch_ahead(tensors.augend, index);
        write<kStreams>(sum_of<kType, kSign>(lanes, load(lanes, tensors.augend, index), addend),
                        lanes, tensors.sum, index);
      });
  if constexpr (kStreams) hwy::FlushStream();
  return differences;
}

std::uint32_t compare_and_add_vectors(const Addition& addition, std::uint64_t count,
                                      const TestValues& values) {
  return with_type(values.dtype, [&](auto type) HWY_ATTR {
    return with_kind(addition, [&](auto sign, auto streams) HWY_ATTR {
      return compare_and_add_as<decltype(type)::value, sign, streams>(addition, count, values);
    });
  });
}

std::uint32_t compare_and_stream_vectors(std::byte* to, const std::byte* from, std::uint64_t count,
                                         const TestValues& values) {
  if (reinterpret_cast<std::uintptr_t>(to) % kWordBytes != 0) {
    std::memcpy(to, from, count * kWordBytes);
    return compare_vectors(from, count, values);
  }
  const std::uint32_t differences = with_type(values.dtype, [&](auto type) HWY_ATTR {
    return count_differences<type>(from, to, count, values,
                                   [=](auto lanes, auto found, std::uint64_t index)
                                       HWY_ATTR { write<true>(found, lanes, to, index); });
  });
  hwy::FlushStream();
  return differences;
}

// Returns the sum of checksum_term() over the words.
std::uint32_t checksum_vectors(const std::byte* words, std::uint64_t count,
                               std::uint64_t position) {
  return total_of(nullptr, count, [=](auto lanes, std::uint64_t index, std::uint64_t end) HWY_ATTR {
    auto total = hn::Zero(lanes);
    for (; index < end; index += hn::Lanes(lanes)) {
      const auto key =
          hn::Mul(positions_from(lanes, position + index), hn::Set(lanes, kHashFirstFactor));
      const auto mixed =
          hn::Mul(hn::Xor(load(lanes, words, index), key), hn::Set(lanes, kHashSecondFactor));
      total = hn::Add(total, hn::Xor(mixed, hn::ShiftRight<kHashFold>(mixed)));
    }
    return total;
  });
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace psbench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace psbench::kernels {

HWY_EXPORT(add_vectors);
HWY_EXPORT(fill_vectors);
HWY_EXPORT(compare_vectors);
HWY_EXPORT(compare_and_add_vectors);
HWY_EXPORT(compare_and_stream_vectors);
HWY_EXPORT(checksum_vectors);
HWY_EXPORT(target_name);

void simd::add(DType dtype, const Addition& addition, std::uint64_t count) {
  HWY_DYNAMIC_DISPATCH(add_vectors)(dtype, addition, count);
}

void simd::fill(std::byte* words, std::uint64_t count, const TestValues& values) {
  HWY_DYNAMIC_DISPATCH(fill_vectors)(words, count, values);
}

std::uint32_t simd::compare(const std::byte* words, std::uint64_t count, const TestValues& values) {
  return HWY_DYNAMIC_DISPATCH(compare_vectors)(words, count, values);
}

std::uint32_t simd::compare_and_add(const Addition& addition, std::uint64_t count,
                                    const TestValues& values) {
  return HWY_DYNAMIC_DISPATCH(compare_and_add_vectors)(addition, count, values);
}

std::uint32_t simd::compare_and_stream(std::byte* to, const std::byte* from, std::uint64_t count,
                                       const TestValues& values) {
  return HWY_DYNAMIC_DISPATCH(compare_and_stream_vectors)(to, from, count, values);
}

std::uint32_t simd::checksum(const std::byte* words, std::uint64_t count, std::uint64_t position) {
  return HWY_DYNAMIC_DISPATCH(checksum_vectors)(words, count, position);
}

const char* simd::instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

std::string highway_version() {
  return std::to_string(HWY_MAJOR) + "." + std::to_string(HWY_MINOR) + "." +
         std::to_string(HWY_PATCH);
}

}  // namespace psbench::kernels
#endif
