#include <cstring>

#include "psbench/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "psbench/kernels/cpu_kernels.cpp"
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

struct Operands {
  std::byte* sum;
  const std::byte* augend;
  const std::byte* addend;
};

template <DType kType, Sign kSign, class D>
HWY_INLINE void add_at(D lanes, Operands tensors, std::uint64_t index) {
  store(sum_of<kType, kSign>(lanes, load(lanes, tensors.augend, index),
                             load(lanes, tensors.addend, index)),
        lanes, tensors.sum, index);
}

template <DType kType, Sign kSign>
void add_as(Operands tensors, std::uint64_t count) {
  const std::uint64_t step = hn::Lanes(Words());
  std::uint64_t index = 0;
  // Stores that straddle cache lines cost double, so walk up to a vector boundary first.
  const std::uint64_t past = reinterpret_cast<std::uintptr_t>(tensors.sum) / kWordBytes % step;
  for (const std::uint64_t head = HWY_MIN(count, (step - past) % step); index < head; ++index)
    add_at<kType, kSign>(OneWord(), tensors, index);
  // A core's prefetchers keep more of memory in flight for several runs than for one.
  constexpr std::uint64_t kRuns = 4;
  constexpr std::uint64_t kPageWords = 1024;
  const std::uint64_t run = (count - index) / kRuns / kPageWords * kPageWords;
  for (std::uint64_t at = index; at < index + run; at += step) {
    for (std::uint64_t each = 0; each < kRuns; ++each)
      add_at<kType, kSign>(Words(), tensors, at + each * run);
  }
  for (index += kRuns * run; index + step <= count; index += step)
    add_at<kType, kSign>(Words(), tensors, index);
  for (; index < count; ++index) add_at<kType, kSign>(OneWord(), tensors, index);
}

template <DType kType>
void add_signed(Operands tensors, std::uint64_t count, Sign sign) {
  if (sign == Sign::Plus) return add_as<kType, Sign::Plus>(tensors, count);
  add_as<kType, Sign::Minus>(tensors, count);
}

void add_vectors(DType dtype, std::byte* sum, const std::byte* augend, const std::byte* addend,
                 std::uint64_t count, Sign sign) {
  const Operands tensors{sum, augend, addend};
  if (dtype == DType::Int32) return add_signed<DType::Int32>(tensors, count, sign);
  if (dtype == DType::Float32) return add_signed<DType::Float32>(tensors, count, sign);
  add_signed<DType::BFloat16>(tensors, count, sign);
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
  const auto top = hn::Set(lanes, kTopBit);
  const auto exponent = hn::And(hn::ShiftLeft<kScaleFromHash>(hash), hn::Set(lanes, kScaleBits));
  const auto scale = hn::OrAnd(hn::Add(exponent, hn::Set(lanes, kLeastScale)),
                               hn::ShiftLeft<kSignFromHash>(hash), top);
  const auto scaled = hn::Mul(as_floats(lanes, weighted_digits(lanes, values, hn::Or(hash, top))),
                              hn::BitCast(hn::RebindToFloat<D>(), scale));
  return hn::And(hn::BitCast(lanes, scaled), hn::Set(lanes, kUpperHalf));
}

// word_bits(), for a vector of neighbours.
template <class D>
HWY_INLINE hn::Vec<D> values_at(D lanes, const TestValues& values, std::uint64_t index) {
  const auto position = static_cast<std::uint32_t>(values.origin + index);
  auto hash = hn::Add(hn::Iota(lanes, 0), hn::Set(lanes, position));
  hash = hn::Mul(hash, hn::Set(lanes, kHashFirstFactor));
  hash = hn::Mul(hn::Xor(hash, hn::ShiftRight<kHashFold>(hash)), hn::Set(lanes, kHashSecondFactor));
  if (values.dtype == DType::BFloat16) {
    const auto low = bfloat16_values(lanes, values, hn::ShiftLeft<kHalfBits>(hash));
    return hn::Or(bfloat16_values(lanes, values, hash), hn::ShiftRight<kHalfBits>(low));
  }
  const auto numbers = weighted_digits(lanes, values, hash);
  return values.dtype == DType::Int32 ? numbers : hn::BitCast(lanes, as_floats(lanes, numbers));
}

void fill_vectors(std::byte* tensor, std::uint64_t index, std::uint64_t end, TestValues values) {
  for (const std::uint64_t step = hn::Lanes(Words()); index + step <= end; index += step) {
    store(values_at(Words(), values, index), Words(), tensor, index);
  }
  for (; index < end; ++index) {
    store(values_at(OneWord(), values, index), OneWord(), tensor, index);
  }
}

template <class D>
HWY_INLINE bool matches(D lanes, const std::byte* tensor, const TestValues& values,
                        std::uint64_t index) {
  return hn::AllTrue(lanes, hn::Eq(load(lanes, tensor, index), values_at(lanes, values, index)));
}

std::uint64_t first_difference(const std::byte* tensor, std::uint64_t index, std::uint64_t end,
                               TestValues values) {
  const std::uint64_t step = hn::Lanes(Words());
  while (index + step <= end && matches(Words(), tensor, values, index)) index += step;
  while (index < end && matches(OneWord(), tensor, values, index)) ++index;
  return index;
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace psbench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace psbench::kernels {

HWY_EXPORT(add_vectors);
HWY_EXPORT(fill_vectors);
HWY_EXPORT(first_difference);
HWY_EXPORT(target_name);

namespace {

std::uint32_t bits_at(const std::byte* tensor, std::uint64_t index) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, tensor + index * kWordBytes, kWordBytes);
  return bits;
}

std::optional<Mismatch> check_neighbours(const std::byte* tensor, std::uint64_t index,
                                         std::uint64_t end, const TestValues& values, Gaps gaps) {
  for (; index < end; ++index) {
    index = HWY_DYNAMIC_DISPATCH(first_difference)(tensor, index, end, values);
    if (index < end && !gaps.contains(index)) return Mismatch{index, bits_at(tensor, index)};
  }
  return std::nullopt;
}

class CpuKernels final : public Kernels {
 public:
  void add_into(DType dtype, std::byte* sum, const std::byte* augend, const std::byte* addend,
                std::uint64_t count, Sign sign) override {
    HWY_DYNAMIC_DISPATCH(add_vectors)(dtype, sum, augend, addend, count, sign);
  }

  void copy(std::byte* to, const std::byte* from, std::uint64_t count) override {
    std::memcpy(to, from, count * kWordBytes);
  }

  void fill(std::byte* tensor, std::uint64_t begin, std::uint64_t end,
            const TestValues& values) override {
    HWY_DYNAMIC_DISPATCH(fill_vectors)(tensor, begin, end, values);
  }

  std::optional<Mismatch> check(const std::byte* tensor, Range range, const TestValues& values,
                                Gaps gaps) override {
    if (range.contiguous()) return check_neighbours(tensor, range.begin, range.end, values, gaps);
    for (std::uint64_t number = 0, count = range.count(); number < count; ++number) {
      const std::uint64_t first = range.at(number);
      if (range.width == 1 && bits_at(tensor, first) == word_bits(values, first)) continue;
      if (const auto wrong = check_neighbours(tensor, first, first + range.width, values, gaps))
        return wrong;
    }
    return std::nullopt;
  }

  void stamp(std::byte* tensor, Range range, std::uint32_t bits) override {
    for (std::uint64_t number = 0, count = range.count(); number < count; ++number)
      std::memcpy(tensor + range.at(number) * kWordBytes, &bits, kWordBytes);
  }

  std::optional<Mismatch> check_stamps(const std::byte* tensor, Range range,
                                       Bounds bounds) override {
    for (std::uint64_t number = 0, count = range.count(); number < count; ++number) {
      const std::uint64_t index = range.at(number);
      const std::uint32_t bits = bits_at(tensor, index);
      if (!bounds.contains(bits)) return Mismatch{index, bits};
    }
    return std::nullopt;
  }

  void finish() override {}

  // 1 MiB takes about 100 µs: long against a lock, short against a shard.
  [[nodiscard]] std::uint64_t tile_words() const override { return 1 << 18; }

  [[nodiscard]] std::string name() const override { return HWY_DYNAMIC_DISPATCH(target_name)(); }
};

}  // namespace

std::unique_ptr<Kernels> make_cpu_kernels() { return std::make_unique<CpuKernels>(); }

std::string highway_version() {
  return std::to_string(HWY_MAJOR) + "." + std::to_string(HWY_MINOR) + "." +
         std::to_string(HWY_PATCH);
}

}  // namespace psbench::kernels
#endif
