// What the CPU's and the GPU's checkers must both do.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <vector>

#include "psbench/kernels/kernels.h"

namespace psbench::kernels {

constexpr std::uint64_t kCheckerRoom = 3 * 4100;

/// `tensor` has kCheckerRoom words of the kernels' memory, which `download` returns.
inline void expect_checker_finds_every_fault(
    Kernels& kernels, std::byte* tensor,
    const std::function<std::vector<std::uint32_t>()>& download, int trials) {
  std::mt19937_64 random(1);
  const auto checker = kernels.make_checker();
  const auto poke = [&](std::uint64_t index, std::uint32_t bits) {
    kernels.stamp(tensor, Runs::one(index, index + 1), {.owners = 1}, {0, 1}, bits);
  };
  for (int trial = 0; trial < trials; ++trial) {
    SCOPED_TRACE(trial);
    const auto dtype = static_cast<DType>(trial % 3);
    const std::uint64_t owners = 1 + random() % 5;
    const std::uint64_t words = 1 + random() % (trial % 2 == 0 ? 40 : 4000);
    const std::uint64_t first = random() % 8;
    const Runs run = Runs::one(first, first + words);
    const Expectation expected{
        .values = {dtype, 3, 28, random()},
        .stamps = {2 * owners + random() % (trial % 4 < 2 ? 30 : 3000), owners, trial % 5 > 0},
        .owner = static_cast<std::uint32_t>(random() % owners),
        .own = {encode(dtype, 9), encode(dtype, 9)},
        .others = {encode(dtype, 15), encode(dtype, 15)}};
    kernels.fill(tensor, 0, kCheckerRoom, expected.values);
    kernels.stamp(tensor, run, expected.stamps, {0, owners}, expected.others.low);
    kernels.stamp(tensor, run, expected.stamps, {expected.owner, expected.owner + 1},
                  expected.own.low);
    const std::vector<std::uint32_t> right = download();
    std::uint32_t checksum = 0;
    for (std::uint64_t word = 0; word < words; ++word) {
      ASSERT_EQ(right[first + word], expected.in_run(first, word, words).low) << word;
      checksum += checksum_term(right[first + word], 77 + word);
    }
    checker->sum(tensor + 4 * first, words, 77);
    EXPECT_EQ(checker->collect().checksum, checksum);

    // A view of the run, as a link lends it, and a place for the sum or the copy.
    const std::uint64_t begin = random() % words;
    const Selection part{run, begin, begin + 1 + random() % (words - begin), first + begin};
    const std::byte* view = tensor + 4 * part.base;
    const std::uint64_t target = 4100 + random() % 8;
    std::byte* written = tensor + 4 * target;
    const auto sign = static_cast<Sign>(random() % 2);
    const std::vector<std::function<void()>> ways{
        [&] { checker->check(view, part, expected); },
        [&] { checker->copy(written, view, part, expected); },
        [&] {
          checker->add({written, tensor + 4 * 8200, view, sign, trial % 7 < 3}, part, expected);
        }};
    for (std::size_t way = 0; way < ways.size(); ++way) {
      ways[way]();
      ASSERT_FALSE(checker->collect().mismatch) << way;
      const std::vector<std::uint32_t> after = download();
      for (std::uint64_t i = 0; way > 0 && i < part.end - part.begin; ++i) {
        const std::uint32_t read = right[part.base + i];
        ASSERT_EQ(after[target + i],
                  way == 1 ? read : add_words(dtype, right[8200 + i], read, sign));
      }
      EXPECT_EQ(after[target + part.end - part.begin], right[target + part.end - part.begin]);
    }

    // Where a stamp is due, the test value of that place is wrong too.
    std::uint64_t wrong = part.base + random() % (part.end - part.begin);
    std::uint32_t bits = right[wrong] ^ 1U << random() % 32;
    for (std::uint64_t index = wrong; trial % 3 != trial / 3 % 3 && index < first + part.end;
         ++index) {
      if (right[index] == word_bits(expected.values, index)) continue;
      wrong = index;
      bits = word_bits(expected.values, index);
      break;
    }
    poke(wrong, bits);
    for (const std::function<void()>& way : ways) {
      way();
      const Mismatch found = checker->collect().mismatch.value_or(Mismatch{kCheckerRoom});
      EXPECT_EQ(found.index, wrong);
      EXPECT_EQ(found.found_bits, bits);
      EXPECT_EQ(found.expected.low, right[wrong]);
    }
    checker->spot_check(tensor, run, expected);
    const std::uint64_t place = (wrong - first) % expected.stamps.chunk;
    EXPECT_EQ(checker->collect().mismatch.has_value(), place == expected.owner || place == owners);
  }
}

}  // namespace psbench::kernels
