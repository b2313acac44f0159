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
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(tensor) + index * kElementBytes;
  if constexpr (HWY_TARGET == HWY_SCALAR) {
    hn::TFromD<D> element;
    std::memcpy(&element, bytes, kElementBytes);
    return hn::Set(lanes, element);
  } else {
    return hn::BitCast(lanes, hn::LoadU(hn::Repartition<std::uint8_t, D>(), bytes));
  }
}

template <class D>
HWY_INLINE void store(hn::Vec<D> values, D /*lanes*/, std::byte* tensor, std::uint64_t index) {
  auto* bytes = reinterpret_cast<std::uint8_t*>(tensor) + index * kElementBytes;
  if constexpr (HWY_TARGET == HWY_SCALAR) {
    const auto element = hn::GetLane(values);
    std::memcpy(bytes, &element, kElementBytes);
  } else {
    const hn::Repartition<std::uint8_t, D> as_bytes;
    hn::StoreU(hn::BitCast(as_bytes, values), as_bytes, bytes);
  }
}

template <class D>
HWY_INLINE void add_at(D lanes, std::byte* sum, const std::byte* addend, std::uint64_t index) {
  store(hn::Add(load(lanes, sum, index), load(lanes, addend, index)), lanes, sum, index);
}

template <class T>
void add_as(std::byte* sum, const std::byte* addend, std::uint64_t count) {
  const hn::ScalableTag<T> wide;
  const hn::CappedTag<T, 1> single;
  const std::uint64_t step = hn::Lanes(wide);
  std::uint64_t index = 0;
  // Stores that straddle cache lines cost double, so walk up to a vector boundary first.
  const std::uint64_t past = reinterpret_cast<std::uintptr_t>(sum) / kElementBytes % step;
  for (const std::uint64_t head = HWY_MIN(count, (step - past) % step); index < head; ++index) {
    add_at(single, sum, addend, index);
  }
  // A core's prefetchers keep more of memory in flight for several runs than for one.
  constexpr std::uint64_t kRuns = 4;
  constexpr std::uint64_t kPageElements = 1024;
  const std::uint64_t run = (count - index) / kRuns / kPageElements * kPageElements;
  for (std::uint64_t at = index; at < index + run; at += step) {
    for (std::uint64_t each = 0; each < kRuns; ++each) add_at(wide, sum, addend, at + each * run);
  }
  for (index += kRuns * run; index + 2 * step <= count; index += 2 * step) {
    add_at(wide, sum, addend, index);
    add_at(wide, sum, addend, index + step);
  }
  for (; index < count; ++index) add_at(single, sum, addend, index);
}

void add_vectors(DType dtype, std::byte* sum, const std::byte* addend, std::uint64_t count) {
  if (dtype == DType::Int32) {
    add_as<std::uint32_t>(sum, addend, count);
  } else {
    add_as<float>(sum, addend, count);
  }
}

// element_bits(), for a vector of neighbours.
template <class D>
HWY_INLINE hn::Vec<D> pattern_at(D lanes, const Pattern& pattern, std::uint64_t index) {
  const auto position = static_cast<std::uint32_t>(pattern.origin + index);
  auto hash = hn::Add(hn::Iota(lanes, 0), hn::Set(lanes, position));
  hash = hn::Mul(hash, hn::Set(lanes, kHashFirstFactor));
  hash = hn::Mul(hn::Xor(hash, hn::ShiftRight<kHashFold>(hash)), hn::Set(lanes, kHashSecondFactor));
  hash = hn::Or(hn::ShiftRightSame(hash, static_cast<int>(pattern.shift)), hn::Set(lanes, 1));
  const auto number = hn::Mul(hash, hn::Set(lanes, pattern.weight));
  if (pattern.dtype == DType::Int32) return number;
  const auto as_signed = hn::BitCast(hn::RebindToSigned<D>(), number);
  return hn::BitCast(lanes, hn::ConvertTo(hn::RebindToFloat<D>(), as_signed));
}

void fill_vectors(std::byte* tensor, std::uint64_t index, std::uint64_t end, Pattern pattern) {
  for (const std::uint64_t step = hn::Lanes(Words()); index + step <= end; index += step) {
    store(pattern_at(Words(), pattern, index), Words(), tensor, index);
  }
  for (; index < end; ++index) {
    store(pattern_at(OneWord(), pattern, index), OneWord(), tensor, index);
  }
}

template <class D>
HWY_INLINE bool matches(D lanes, const std::byte* tensor, const Pattern& pattern,
                        std::uint64_t index) {
  return hn::AllTrue(lanes, hn::Eq(load(lanes, tensor, index), pattern_at(lanes, pattern, index)));
}

std::uint64_t first_difference(const std::byte* tensor, std::uint64_t index, std::uint64_t end,
                               Pattern pattern) {
  const std::uint64_t step = hn::Lanes(Words());
  while (index + step <= end && matches(Words(), tensor, pattern, index)) index += step;
  while (index < end && matches(OneWord(), tensor, pattern, index)) ++index;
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
  std::memcpy(&bits, tensor + index * kElementBytes, kElementBytes);
  return bits;
}

class CpuKernels final : public Kernels {
 public:
  void add(DType dtype, std::byte* sum, const std::byte* addend, std::uint64_t count) override {
    HWY_DYNAMIC_DISPATCH(add_vectors)(dtype, sum, addend, count);
  }

  void fill(std::byte* tensor, std::uint64_t begin, std::uint64_t end,
            const Pattern& pattern) override {
    HWY_DYNAMIC_DISPATCH(fill_vectors)(tensor, begin, end, pattern);
  }

  std::optional<Mismatch> check(const std::byte* tensor, Range range, const Pattern& pattern,
                                Gaps gaps) override {
    for (std::uint64_t index = range.begin; index < range.end; index += range.stride) {
      if (range.stride == 1) {
        index = HWY_DYNAMIC_DISPATCH(first_difference)(tensor, index, range.end, pattern);
        if (index == range.end) break;
      }
      const std::uint32_t bits = bits_at(tensor, index);
      if (bits != element_bits(pattern, index) && !gaps.contains(index))
        return Mismatch{index, bits};
    }
    return std::nullopt;
  }

  void stamp(std::byte* tensor, Range range, std::uint32_t bits) override {
    for (std::uint64_t index = range.begin; index < range.end; index += range.stride) {
      std::memcpy(tensor + index * kElementBytes, &bits, kElementBytes);
    }
  }

  std::optional<Mismatch> check_stamps(const std::byte* tensor, Range range,
                                       Bounds bounds) override {
    for (std::uint64_t index = range.begin; index < range.end; index += range.stride) {
      const std::uint32_t bits = bits_at(tensor, index);
      if (!bounds.contains(bits)) return Mismatch{index, bits};
    }
    return std::nullopt;
  }

  void finish() override {}

  // 1 MiB takes about 100 µs: long against a lock, short against a shard.
  [[nodiscard]] std::uint64_t block_elements() const override { return 1 << 18; }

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
