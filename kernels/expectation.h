// The expected contents of received words: test values, and stamps among them that change in every
// round. It is all constexpr, so that host and GPU code share it.
#pragma once

#include <cstdint>

#include "psbench/kernels/test_values.h"

namespace psbench::kernels {

constexpr std::uint32_t parity_of(std::uint32_t bits) {
  for (int shift = 16; shift > 0; shift /= 2) bits ^= bits >> shift;
  return bits & 1U;
}

/// An inclusive range of bit patterns. Non-negative floats sort in the same order as their bits.
struct Bounds {
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  /// If this mask is not 0, a pattern may differ from `low` only in an even number of its bits.
  std::uint32_t parity_bits = 0;

  [[nodiscard]] constexpr bool contains(std::uint32_t bits) const {
    if (bits - low > high - low) return false;
    return parity_bits == 0 || (((bits ^ low) & ~parity_bits) == 0 && parity_of(bits ^ low) == 0);
  }
};

constexpr Bounds kAnyBits{0, UINT32_MAX};

/// Where the stamps lie in a chunk. They come in groups that have one stamp for each owner. A
/// chunk begins with a group. If `paged`, every 4 KiB of it has one, and it also ends with one.
struct StampLayout {
  std::uint64_t chunk = UINT64_MAX;
  std::uint64_t owners = 0;
  bool paged = false;

  /// This is a cache line short of 4 KiB, so that the stamps do not all map to one cache set.
  static constexpr std::uint64_t kPageSpacing = 1008;

  [[nodiscard]] constexpr std::uint64_t spacing() const {
    return 2 * owners > kPageSpacing ? 2 * owners : kPageSpacing;
  }
  /// The length of the chunk that begins at this word of a run of `words`.
  [[nodiscard]] constexpr std::uint64_t length_from(std::uint64_t start,
                                                    std::uint64_t words) const {
    return words - start < chunk ? words - start : chunk;
  }
  [[nodiscard]] constexpr bool ends_with_group(std::uint64_t length) const {
    return paged && length > 2 * owners;
  }
  [[nodiscard]] constexpr std::uint64_t groups_in(std::uint64_t length) const {
    return ends_with_group(length) ? (length - 2 * owners) / spacing() + 2 : 1;
  }
  [[nodiscard]] constexpr std::uint64_t start_of(std::uint64_t group, std::uint64_t length) const {
    const std::uint64_t start = group * spacing();
    return group > 0 && start + 2 * owners > length ? length - owners : start;
  }
  /// Returns the owner of the stamp at this word of a chunk, or `owners` for a test value.
  [[nodiscard]] constexpr std::uint64_t owner_of(std::uint64_t word, std::uint64_t length) const {
    if (word < owners || !ends_with_group(length)) return word < owners ? word : owners;
    if (word >= length - owners) return word - (length - owners);
    const std::uint64_t place = word % spacing();
    return place < owners && word - place + 2 * owners <= length ? place : owners;
  }

  /// Calls visit(word, owner) for the stamps among words [begin, end) of a run of `words`, if their
  /// owners are in the range.
  template <class Visit>
  constexpr void for_each(std::uint64_t words, std::uint64_t begin, std::uint64_t end, Range whose,
                          Visit visit) const {
    for (std::uint64_t start = begin < chunk ? 0 : begin - begin % chunk; start < end;) {
      const std::uint64_t length = length_from(start, words);
      const std::uint64_t stop = start + length < end ? start + length : end;
      const auto visit_group = [&](std::uint64_t first) {
        for (std::uint64_t owner = whose.begin; owner < whose.end; ++owner) {
          if (first + owner >= begin && first + owner < stop) visit(first + owner, owner);
        }
      };
      if (ends_with_group(length)) {
        std::uint64_t group = start < begin ? begin - (begin - start) % spacing() : start;
        for (; group < stop && group + 2 * owners <= start + length; group += spacing())
          visit_group(group);
        visit_group(start + length - owners);
      } else {
        visit_group(start);
      }
      start += length;
    }
  }
};

/// Runs of a tensor's words, all of one length: a single run for a dense tensor, or one for each
/// scattered block. Each run is cut into chunks from its own start.
struct Runs {
  Range starts;
  std::uint64_t words = 0;

  static constexpr Runs one(std::uint64_t begin, std::uint64_t end) {
    return {{begin, begin + 1}, end - begin};
  }
};

/// Words [begin, end) of each run.
struct Selection {
  Runs runs;
  std::uint64_t begin = 0;
  std::uint64_t end = runs.words;
  std::uint64_t base = 0;  ///< The index of the tensor's word that the kernel's pointers point to.
};

struct Expectation {
  TestValues values;
  StampLayout stamps;
  std::uint32_t owner = 0;
  Bounds own;
  Bounds others;
  bool values_known = true;

  /// The bounds of the tensor's word `index`, which is word `word` of a chunk of this length.
  [[nodiscard]] constexpr Bounds at(std::uint64_t index, std::uint64_t word,
                                    std::uint64_t length) const {
    const std::uint64_t whose = stamps.owner_of(word, length);
    if (whose < stamps.owners) return whose == owner ? Bounds(own) : Bounds(others);
    if (!values_known) return {0, UINT32_MAX};
    const std::uint32_t bits = word_bits(values, index);
    return {bits, bits};
  }

  /// The bounds of word `word` of the run that begins at `start`.
  [[nodiscard]] constexpr Bounds in_run(std::uint64_t start, std::uint64_t word,
                                        std::uint64_t words) const {
    const std::uint64_t within = word % stamps.chunk;
    return at(start + word, within, stamps.length_from(word - within, words));
  }
};

/// A checksum is the wrapping sum of these. For one position the term is a bijection, so a single
/// damaged word always changes the sum.
constexpr std::uint32_t checksum_term(std::uint32_t bits, std::uint64_t position) {
  const std::uint32_t mixed =
      (bits ^ static_cast<std::uint32_t>(position) * kHashFirstFactor) * kHashSecondFactor;
  return mixed ^ (mixed >> kHashFold);
}

}  // namespace psbench::kernels
