#include "psbench/kernels/kernels.h"

#include <hwy/targets.h>

#include <cmath>
#include <cstring>

#include "../checker_cases.h"
#include "property.h"

namespace psbench::kernels {
namespace {

// Elements at any byte alignment, between guard bytes.
class Guarded {
 public:
  explicit Guarded(std::uint64_t count)
      : lead_(64 + any_below(64)), count_(count), bytes_(lead_ + count * 4 + 64, kGuard) {}

  std::byte* data() { return bytes_.data() + lead_; }

  template <class T>
  T at(std::uint64_t index) {
    T value;
    std::memcpy(&value, data() + index * 4, 4);
    return value;
  }

  [[nodiscard]] bool guards_intact() const {
    return std::count(bytes_.data(), &bytes_[lead_], kGuard) ==
               static_cast<std::ptrdiff_t>(lead_) &&
           std::count(&bytes_[lead_ + count_ * 4], bytes_.data() + bytes_.size(), kGuard) == 64;
  }

 private:
  static constexpr std::byte kGuard{0x5A};
  std::uint64_t lead_;
  std::uint64_t count_;
  std::vector<std::byte> bytes_;
};

TestValues any_values(DType dtype) {
  if (dtype == DType::BFloat16) {
    return {dtype, static_cast<std::uint32_t>(2 * any_below(8) - 7), 27, any_below(1ULL << 33)};
  }
  const bool narrow = dtype == DType::Float32;
  return {.dtype = dtype,
          .weight = static_cast<std::uint32_t>(1 + any_below(narrow ? 100 : UINT32_MAX)),
          .shift = narrow ? 16U : 0U,
          .origin = any_below(2) * ((1ULL << 32) - 100) + any_below(100)};
}

// Ties go to even, as nearbyint() takes them.
double to_eight_digits(double number) {
  int exponent = 0;
  const double digits = std::nearbyint(256 * std::frexp(number, &exponent));
  return std::ldexp(digits, exponent - 8);
}

DType any_dtype() { return static_cast<DType>(any_below(3)); }

class EveryInstructionSet : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  std::unique_ptr<Kernels> kernels_ = make_cpu_kernels();
};

TEST_P(EveryInstructionSet, IsTheOneDispatchedTo) {
  EXPECT_EQ(kernels_->name(), hwy::TargetName(GetParam()));
}

TEST_P(EveryInstructionSet, FillsAndAddsAtAnyLengthAndAlignment) {
  expect_property([&] {
    const std::uint64_t count = any_below(300) + (any_below(8) == 0 ? 4000 + any_below(5000) : 0);
    const DType dtype = any_dtype();
    const TestValues first = any_values(dtype);
    const TestValues second = any_values(dtype);
    Guarded sum(count);
    Guarded addend(count);
    Guarded apart(count);
    std::byte* augend = any_below(2) == 0 ? sum.data() : apart.data();
    kernels_->fill(augend, 0, count, first);
    kernels_->fill(addend.data(), 0, count, second);
    const auto sign = static_cast<Sign>(any_below(2));
    kernels_->add_into(dtype, {sum.data(), augend, addend.data(), sign, any_below(2) == 0}, count);
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::uint32_t a = word_bits(first, i);
      const std::uint32_t b = word_bits(second, i);
      RC_ASSERT(a != 0U);
      const bool adds = sign == Sign::Plus;
      if (dtype == DType::Int32) {
        RC_ASSERT(sum.at<std::uint32_t>(i) == (adds ? a + b : a - b));
      } else if (dtype == DType::Float32) {
        RC_ASSERT(sum.at<float>(i) ==
                  std::bit_cast<float>(a) + (adds ? 1.0F : -1.0F) * std::bit_cast<float>(b));
      } else {
        const auto found = sum.at<std::uint32_t>(i);
        RC_ASSERT(found == add_words(dtype, a, b, sign));
        for (const int shift : {0, 16}) {
          const auto half = [&](std::uint32_t word) -> double {
            return std::bit_cast<float>(word << shift & 0xFFFF0000);
          };
          RC_ASSERT(half(found) == to_eight_digits(half(a) + (adds ? 1 : -1) * half(b)));
        }
      }
    }
    RC_ASSERT(sum.guards_intact() && addend.guards_intact());
  });
}

TEST_P(EveryInstructionSet, FindsAnyWrongWord) {
  std::vector<std::uint32_t> words(kCheckerRoom);
  expect_checker_finds_every_fault(
      *kernels_, reinterpret_cast<std::byte*>(words.data()), [&] { return words; }, 300);
}

INSTANTIATE_TEST_SUITE_P(Kernels, EveryInstructionSet,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()));

TEST(Kernels, StampsAreCheckedAgainstBothBounds) {
  const auto kernels = make_cpu_kernels();
  std::vector<std::uint32_t> words(10);
  auto* tensor = reinterpret_cast<std::byte*>(words.data());
  const StampLayout layout{.chunk = 4, .owners = 2};
  kernels->stamp(tensor, Runs::one(0, 10), layout, {1, 2}, 7);
  EXPECT_EQ(words, (std::vector<std::uint32_t>{0, 7, 0, 0, 0, 7, 0, 0, 0, 7}));
  const auto first_outside = [&](Bounds bounds) {
    const auto checker = kernels->make_checker();
    checker->check(tensor, {Runs::one(0, 10)},
                   {.values = {.weight = 0}, .stamps = layout, .others = bounds});
    return checker->collect().mismatch.value_or(Mismatch{10}).index;
  };
  EXPECT_EQ(first_outside({7, 9}), 10);
  EXPECT_EQ(first_outside({8, 9}), 1);
  words[9] = 10;
  EXPECT_EQ(first_outside({7, 9}), 9);
}

TEST(Kernels, EveryPageOfAChunkAndItsEndHaveAStampOfEachOwner) {
  expect_property([] {
    const StampLayout layout{.owners = 1 + any_below(16), .paged = true};
    const std::uint64_t length = 2 * layout.owners + 1 + any_below(5000);
    const std::uint64_t owner = any_below(layout.owners);
    std::vector<std::uint64_t> places;
    layout.for_each(length, 0, length, {owner, owner + 1},
                    [&](std::uint64_t word, std::uint64_t) { places.push_back(word); });
    RC_ASSERT(places.front() == owner && places.back() == length - layout.owners + owner);
    for (std::size_t next = 1; next < places.size(); ++next)
      RC_ASSERT(places[next] - places[next - 1] <= 1024U);
  });
}

}  // namespace
}  // namespace psbench::kernels
