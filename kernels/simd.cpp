#include "psbench/kernels/simd.h"

#include <hwy/cache_control.h>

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

// add_words(), for a vector of them.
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
    // Both sums are rounded at once, in 16-bit lanes. The average keeps the carry of
    // rest + 0x7FFF + odd, which is the one to add.
    const hn::Repartition<std::uint16_t, D> halves;
    const auto cut =
        hn::OddEven(hn::BitCast(halves, high), hn::BitCast(halves, hn::ShiftRight<kHalfBits>(low)));
    const auto rest =
        hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<kHalfBits>(high)), hn::BitCast(halves, low));
    const auto bias = hn::OrAnd(hn::Set(halves, 0x7FFE), cut, hn::Set(halves, 1));
    return hn::BitCast(lanes, hn::Add(cut, hn::ShiftRight<15>(hn::AverageRound(rest, bias))));
  }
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
  // A core's prefetchers keep more of memory in flight for several runs than for one.
  constexpr std::uint64_t kRuns = 4;
  constexpr std::uint64_t kPageWords = 1024;
  const std::uint64_t run = (count - index) / kRuns / kPageWords * kPageWords;
  for (std::uint64_t at = index; at < index + run; at += step) {
    for (std::uint64_t each = 0; each < kRuns; ++each) visit(Words(), at + each * run);
  }
  for (index += kRuns * run; index + step <= count; index += step) visit(Words(), index);
  for (; index < count; ++index) visit(OneWord(), index);
}

// Calls work(type), whose argument has the element type as a compile-time constant.
template <class Work>
HWY_INLINE auto with_type(DType dtype, Work work) {
  if (dtype == DType::Int32) return work(std::integral_constant<DType, DType::Int32>());
  if (dtype == DType::Float32) return work(std::integral_constant<DType, DType::Float32>());
  return work(std::integral_constant<DType, DType::BFloat16>());
}

template <DType kType, Sign kSign>
void add_as(Addition tensors, std::uint64_t count) {
  for_each_vector(tensors.sum, count, [tensors](auto lanes, std::uint64_t index) HWY_ATTR {
    store(sum_of<kType, kSign>(lanes, load(lanes, tensors.augend, index),
                               load(lanes, tensors.addend, index)),
          lanes, tensors.sum, index);
  });
}

void add_vectors(DType dtype, const Addition& addition, std::uint64_t count) {
  with_type(dtype, [&](auto type) HWY_ATTR {
    if (addition.sign == Sign::Plus) return add_as<type, Sign::Plus>(addition, count);
    add_as<type, Sign::Minus>(addition, count);
  });
}

template <class D>
HWY_INLINE hn::Vec<D> weighted_digits(D lanes, const TestValues& values, hn::Vec<D> hash) {
  const auto digits = hn::ShiftRightSame(hash, static_cast<int>(values.shift));
  return hn::Mul(hn::Or(digits, hn::Set(lanes, 1)), hn::Set(lanes, values.weight));
}

template <class D>
HWY_INLINE auto as_floats(D /*lanes*/, hn::Vec<D> numbers) {
  return hn::ConvertTo(hn::RebindToFloat<D>(), hn::BitCast(hn::RebindToSigned<D>(), numbers));
}

template <class D>
HWY_INLINE hn::Vec<D> bfloat16_values(D lanes, const TestValues& values, hn::Vec<D> hash) {
  const hn::RebindToFloat<D> floats;
  const auto top = hn::Set(lanes, kTopBit);
  const auto exponent = hn::And(hn::ShiftLeft<kScaleFromHash>(hash), hn::Set(lanes, kScaleBits));
  const auto scale = hn::OrAnd(hn::Add(exponent, hn::Set(lanes, kLeastScale)),
                               hn::ShiftLeft<kSignFromHash>(hash), top);
  const auto scaled =
      hn::MulAdd(as_floats(lanes, weighted_digits(lanes, values, hn::Or(hash, top))),
                 hn::BitCast(floats, scale), hn::Zero(floats));
  return hn::And(hn::BitCast(lanes, scaled), hn::Set(lanes, kUpperHalf));
}

// Neighbouring positions times the hash's first factor. Only the scalar product is left in a loop.
template <class D>
HWY_INLINE hn::Vec<D> scaled_positions(D lanes, std::uint64_t first) {
  return hn::Add(hn::Mul(hn::Iota(lanes, 0), hn::Set(lanes, kHashFirstFactor)),
                 hn::Set(lanes, static_cast<std::uint32_t>(first) * kHashFirstFactor));
}

// word_bits(), for a vector of neighbours.
template <DType kType, class D>
HWY_INLINE hn::Vec<D> values_at(D lanes, const TestValues& values, std::uint64_t index) {
  auto hash = scaled_positions(lanes, values.origin + index);
  hash = hn::Mul(hn::Xor(hash, hn::ShiftRight<kHashFold>(hash)), hn::Set(lanes, kHashSecondFactor));
  if constexpr (kType == DType::BFloat16) {
    const auto low = bfloat16_values(lanes, values, hn::ShiftLeft<kHalfBits>(hash));
    return hn::Or(bfloat16_values(lanes, values, hash), hn::ShiftRight<kHalfBits>(low));
  } else if constexpr (kType == DType::Float32) {
    return hn::BitCast(lanes, as_floats(lanes, weighted_digits(lanes, values, hash)));
  } else {
    return hn::Mul(hn::Or(hash, hn::Set(lanes, 1)), hn::Set(lanes, values.weight));
  }
}

// The wrapping sum of term(lanes, index), in order, and in vectors that are aligned at `written`.
template <class Term>
HWY_INLINE std::uint32_t total_of(const std::byte* written, std::uint64_t count, Term term) {
  const std::uint64_t step = hn::Lanes(Words());
  const std::uint64_t past = reinterpret_cast<std::uintptr_t>(written) / kWordBytes % step;
  std::uint32_t total = 0;
  std::uint64_t index = 0;
  for (const std::uint64_t head = HWY_MIN(count, (step - past) % step); index < head; ++index)
    total += hn::GetLane(term(OneWord(), index));
  auto totals = hn::Zero(Words());
  for (; index + step <= count; index += step) totals = hn::Add(totals, term(Words(), index));
  for (; index < count; ++index) total += hn::GetLane(term(OneWord(), index));
  return total + hn::GetLane(hn::SumOfLanes(Words(), totals));
}

// Counts the words that differ from the test values, and calls use(lanes, words, index) for all.
template <DType kType, class Use>
HWY_INLINE std::uint32_t count_differences(const std::byte* words, const std::byte* written,
                                           std::uint64_t count, TestValues values, Use use) {
  // A lane that is equal has all bits set, and so counts as -1.
  return static_cast<std::uint32_t>(count) +
         total_of(written, count, [=](auto lanes, std::uint64_t index) HWY_ATTR {
           const auto found = load(lanes, words, index);
           use(lanes, found, index);
           return hn::VecFromMask(lanes, hn::Eq(found, values_at<kType>(lanes, values, index)));
         });
}

// The arithmetic keeps the core from running far enough ahead to hide the memory's latency, and its
// own prefetchers stop at the end of a page.
HWY_INLINE void prefetch_ahead(const std::byte* words, std::uint64_t index) {
  constexpr std::uintptr_t kDistance = 2 << 10;
  const auto ahead = reinterpret_cast<std::uintptr_t>(words) + index * kWordBytes + kDistance;
  __builtin_prefetch(reinterpret_cast<const void*>(ahead));  // NOLINT(performance-no-int-to-ptr)
}

void fill_vectors(std::byte* words, std::uint64_t count, TestValues values) {
  with_type(values.dtype, [&](auto type) HWY_ATTR {
    for_each_vector(words, count, [=](auto lanes, std::uint64_t index) HWY_ATTR {
      store(values_at<decltype(type)::value>(lanes, values, index), lanes, words, index);
    });
  });
}

std::uint32_t compare_vectors(const std::byte* words, std::uint64_t count,
                              const TestValues& values) {
  return with_type(values.dtype, [&](auto type) HWY_ATTR {
    return count_differences<type>(words, nullptr, count, values,
                                   [](auto, auto, std::uint64_t) HWY_ATTR {});
  });
}

template <DType kType, Sign kSign>
std::uint32_t compare_and_add_as(Addition tensors, std::uint64_t count, const TestValues& values) {
  return count_differences<kType>(
      tensors.addend, tensors.sum, count, values,
      [tensors](auto lanes, auto addend, std::uint64_t index) HWY_ATTR {
        prefetch_ahead(tensors.addend, index);
        prefetch_ahead(tensors.augend, index);
        store(sum_of<kType, kSign>(lanes, load(lanes, tensors.augend, index), addend), lanes,
              tensors.sum, index);
      });
}

std::uint32_t compare_and_add_vectors(const Addition& addition, std::uint64_t count,
                                      const TestValues& values) {
  return with_type(values.dtype, [&](auto type) HWY_ATTR {
    if (addition.sign == Sign::Plus)
      return compare_and_add_as<type, Sign::Plus>(addition, count, values);
    return compare_and_add_as<type, Sign::Minus>(addition, count, values);
  });
}

std::uint32_t compare_and_stream_vectors(std::byte* to, const std::byte* from, std::uint64_t count,
                                         const TestValues& values) {
  if (reinterpret_cast<std::uintptr_t>(to) % kWordBytes != 0) {
    std::memcpy(to, from, count * kWordBytes);
    return compare_vectors(from, count, values);
  }
  const std::uint32_t differences = with_type(values.dtype, [&](auto type) HWY_ATTR {
    return count_differences<type>(
        from, to, count, values, [=](auto lanes, auto found, std::uint64_t index) HWY_ATTR {
          prefetch_ahead(from, index);
          if constexpr (std::is_same_v<decltype(lanes), OneWord>) {
            store(found, lanes, to, index);
          } else {
            hn::Stream(found, lanes, reinterpret_cast<std::uint32_t*>(to) + index);
          }
        });
  });
  hwy::FlushStream();
  return differences;
}

// checksum_term(), summed.
std::uint32_t checksum_vectors(const std::byte* words, std::uint64_t count,
                               std::uint64_t position) {
  return total_of(nullptr, count, [=](auto lanes, std::uint64_t index) HWY_ATTR {
    const auto mixed =
        hn::Mul(hn::Xor(load(lanes, words, index), scaled_positions(lanes, position + index)),
                hn::Set(lanes, kHashSecondFactor));
    return hn::Xor(mixed, hn::ShiftRight<kHashFold>(mixed));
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
