#include <algorithm>
#include <cstring>
#include <utility>

#include "psbench/kernels/kernels.h"
#include "psbench/kernels/simd.h"

namespace psbench::kernels {
namespace {

// A tile of 1 MiB takes about 100 µs: much longer than taking a lock, much shorter than a shard.
constexpr std::uint64_t kTileWords = 1 << 18;

std::uint32_t bits_at(const std::byte* words, std::uint64_t index) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, words + index * kWordBytes, kWordBytes);
  return bits;
}

class CpuChecker final : public Checker {
 public:
  void check(const std::byte* words, const Selection& selection,
             const Expectation& expected) override {
    inspect(words, selection, expected,
            [&](std::uint64_t offset, std::uint64_t count, const TestValues& values) {
              return simd::compare(words + offset, count, values);
            });
  }

  void spot_check(const std::byte* tensor, const Runs& runs, const Expectation& expected) override {
    for (std::uint64_t number = 0, count = runs.starts.count(); number < count; ++number) {
      const std::uint64_t run = runs.starts.at(number);
      for (std::uint64_t start = 0, length = 0; start < runs.words; start += length) {
        length = expected.stamps.length_from(start, runs.words);
        for (const std::uint64_t word : {std::uint64_t{expected.owner}, expected.stamps.owners}) {
          const std::uint64_t index = run + start + word;
          if (word < length) judge(index, bits_at(tensor, index), expected.at(index, word, length));
        }
      }
    }
  }

  void add(const Addition& addition, const Selection& selection,
           const Expectation& expected) override {
    inspect(addition.addend, selection, expected,
            [&](std::uint64_t offset, std::uint64_t count, const TestValues& values) {
              return simd::compare_and_add(
                  {addition.sum + offset, addition.augend + offset, addition.addend + offset,
                   addition.sign, addition.streams},
                  count, values);
            });
  }

  void copy(std::byte* to, const std::byte* from, const Selection& selection,
            const Expectation& expected) override {
    inspect(from, selection, expected,
            [&](std::uint64_t offset, std::uint64_t count, const TestValues& values) {
              return simd::compare_and_stream(to + offset, from + offset, count, values);
            });
  }

  void sum(const std::byte* words, std::uint64_t count, std::uint64_t position) override {
    findings_.checksum += simd::checksum(words, count, position);
  }

  Findings collect() override { return std::exchange(findings_, {}); }

 private:
  void judge(std::uint64_t index, std::uint32_t bits, Bounds expected) {
    if (!expected.contains(bits) && !findings_.mismatch)
      findings_.mismatch = {index, bits, expected};
  }

  // The vector loop ignores stamps, and only counts the words that differ from the test values. If
  // the stamps account for all of those, and are right themselves, then every word is right.
  template <class Compare>
  void inspect(const std::byte* words, const Selection& selection, const Expectation& expected,
               Compare compare) {
    const Runs& runs = selection.runs;
    for (std::uint64_t number = 0, count = runs.starts.count(); number < count; ++number) {
      const std::uint64_t run = runs.starts.at(number);
      const auto found = [&](std::uint64_t word) {
        return bits_at(words, run + word - selection.base);
      };
      for (std::uint64_t begin = selection.begin; begin < selection.end; begin += kTileWords) {
        const std::uint64_t end = std::min(begin + kTileWords, selection.end);
        TestValues values = expected.values;
        values.origin += run + begin;
        std::uint32_t unexplained =
            compare((run + begin - selection.base) * kWordBytes, end - begin, values);
        bool stamps_right = true;
        expected.stamps.for_each(
            runs.words, begin, end, {0, expected.stamps.owners},
            [&](std::uint64_t word, std::uint64_t owner) {
              const std::uint32_t bits = found(word);
              unexplained -= bits != word_bits(expected.values, run + word) ? 1 : 0;
              stamps_right &=
                  (owner == expected.owner ? expected.own : expected.others).contains(bits);
            });
        if (stamps_right && unexplained == 0) continue;
        for (std::uint64_t word = begin; word < end && !findings_.mismatch; ++word)
          judge(run + word, found(word), expected.in_run(run, word, runs.words));
      }
    }
  }

  Findings findings_;
};

class CpuKernels final : public Kernels {
 public:
  void add_into(DType dtype, const Addition& addition, std::uint64_t count) override {
    simd::add(dtype, addition, count);
  }

  void copy(std::byte* to, const std::byte* from, std::uint64_t count) override {
    std::memcpy(to, from, count * kWordBytes);
  }

  void fill(std::byte* tensor, std::uint64_t begin, std::uint64_t end,
            const TestValues& values) override {
    TestValues from_begin = values;
    from_begin.origin += begin;
    simd::fill(tensor + begin * kWordBytes, end - begin, from_begin);
  }

  void stamp(std::byte* tensor, const Runs& runs, const StampLayout& layout, Range owners,
             std::uint32_t bits) override {
    // With a local copy, the compiler need not reload the layout after every store.
    const StampLayout places = layout;
    for (std::uint64_t number = 0, count = runs.starts.count(); number < count; ++number) {
      std::byte* run = tensor + runs.starts.at(number) * kWordBytes;
      places.for_each(runs.words, 0, runs.words, owners, [=](std::uint64_t word, std::uint64_t) {
        std::memcpy(run + word * kWordBytes, &bits, kWordBytes);
      });
    }
  }

  [[nodiscard]] std::unique_ptr<Checker> make_checker() override {
    return std::make_unique<CpuChecker>();
  }

  void finish() override {}

  [[nodiscard]] std::uint64_t tile_words() const override { return kTileWords; }

  [[nodiscard]] std::string name() const override { return simd::instruction_set(); }
};

}  // namespace

std::unique_ptr<Kernels> make_cpu_kernels() { return std::make_unique<CpuKernels>(); }

}  // namespace psbench::kernels
