// What one GPU thread does in each kernel. It is plain C++, so the host tests run it too.
#pragma once

#include <cstdint>

#include "psbench/kernels/expectation.h"

#ifdef __CUDACC__
#define PSBENCH_HOST_DEVICE __host__ __device__
#else
#define PSBENCH_HOST_DEVICE
#endif

namespace psbench::kernels::cuda {

constexpr std::uint64_t kThreadsPerBlock = 256;
constexpr std::uint64_t kQuadWords = 4;

/// Four words, which one 16-byte instruction moves.
struct alignas(16) Quad {
  std::uint32_t a, b, c, d;
};

/// A thread's index in the grid, and the grid's thread count.
struct Thread {
  std::uint64_t index = 0;
  std::uint64_t total = 1;
};

/// The blocks for one thread per item, up to the grid's size limit. Beyond that, threads loop.
constexpr unsigned blocks_for(std::uint64_t items) {
  constexpr std::uint64_t kMostBlocks = 1 << 30;
  const std::uint64_t blocks = items / kThreadsPerBlock + 1;
  return static_cast<unsigned>(blocks < kMostBlocks ? blocks : kMostBlocks);
}

/// A run of words: up to three before the first aligned quad, whole quads, and up to three more.
struct Split {
  std::uint64_t head = 0;
  std::uint64_t quads = 0;
  std::uint64_t tail = 0;

  static constexpr Split of(std::uintptr_t address, std::uint64_t count) {
    const std::uint64_t to_boundary = (kQuadWords - address / kWordBytes % kQuadWords) % kQuadWords;
    const std::uint64_t before = to_boundary < count ? to_boundary : count;
    return {before, (count - before) / kQuadWords, (count - before) % kQuadWords};
  }

  /// Calls quad(i) and single(i) for this thread's share, i being a word's index.
  template <class OnQuad, class OnSingle>
  PSBENCH_HOST_DEVICE void visit(Thread thread, OnQuad quad, OnSingle single) const {
    for (std::uint64_t q = thread.index; q < quads; q += thread.total) quad(head + q * kQuadWords);
    for (std::uint64_t i = thread.index; i < head + tail; i += thread.total) {
      single(i < head ? i : i + quads * kQuadWords);
    }
  }
};

PSBENCH_HOST_DEVICE inline Split split_of(const std::uint32_t* first, std::uint64_t count) {
  return Split::of(reinterpret_cast<std::uintptr_t>(first), count);
}

PSBENCH_HOST_DEVICE inline Quad load_quad(const std::uint32_t* aligned) {
#ifdef __CUDA_ARCH__
  const uint4 words = *reinterpret_cast<const uint4*>(aligned);
  return {words.x, words.y, words.z, words.w};
#else
  return *reinterpret_cast<const Quad*>(aligned);
#endif
}

/// Loads an operand's quad. `i` is aligned in the tensor that is written, but need not be here.
PSBENCH_HOST_DEVICE inline Quad quad_at(const std::uint32_t* operand, std::uint64_t i) {
  if (reinterpret_cast<std::uintptr_t>(operand + i) % sizeof(Quad) == 0)
    return load_quad(operand + i);
  return {operand[i], operand[i + 1], operand[i + 2], operand[i + 3]};
}

PSBENCH_HOST_DEVICE inline void store_quad(std::uint32_t* aligned, Quad quad) {
#ifdef __CUDA_ARCH__
  // The compiler would split a plain store of separately computed words.
  __stwb(reinterpret_cast<uint4*>(aligned), make_uint4(quad.a, quad.b, quad.c, quad.d));
#else
  *reinterpret_cast<Quad*>(aligned) = quad;
#endif
}

/// A link's check results, in device memory. Threads keep the minimum of each member except the
/// checksum. `found` and `expected_*` hold the index in their upper half, so that all the minima
/// come from the same word.
struct Verdict {
  std::uint64_t index;
  std::uint64_t found;
  std::uint64_t expected_low;
  std::uint64_t expected_high;
  std::uint32_t checksum;  ///< It starts at -1, as all members do.
  std::uint32_t padding;

  static constexpr std::uint64_t kNone = UINT64_MAX;

  PSBENCH_HOST_DEVICE static void keep_lowest(std::uint64_t& kept, std::uint64_t value) {
#ifdef __CUDA_ARCH__
    // Reading first avoids most of the atomics when a whole buffer is wrong.
    if (value < kept) atomicMin(reinterpret_cast<unsigned long long*>(&kept), value);
#else
    if (value < kept) kept = value;
#endif
  }

  PSBENCH_HOST_DEVICE void judge(std::uint64_t at, std::uint32_t bits, Bounds expected) {
    if (expected.contains(bits)) return;
    keep_lowest(index, at);
    keep_lowest(found, at << 32 | bits);
    keep_lowest(expected_low, at << 32 | expected.low);
    keep_lowest(expected_high, at << 32 | expected.high);
  }
};

/// Checks words of one run.
struct RunVerifier {
  Expectation expected;
  std::uint64_t words;  ///< The run's length.
  Verdict* verdict;

  PSBENCH_HOST_DEVICE void single(std::uint64_t run, std::uint64_t word, std::uint32_t bits) const {
    verdict->judge(run + word, bits, expected.in_run(run, word, words));
  }

  PSBENCH_HOST_DEVICE void quad(std::uint64_t run, std::uint64_t word, Quad found) const {
    const auto due = [&](std::uint64_t i) { return word_bits(expected.values, run + word + i); };
    if (!may_hold_stamps(word) && found.a == due(0) && found.b == due(1) && found.c == due(2) &&
        found.d == due(3))
      return;
    single(run, word, found.a);
    single(run, word + 1, found.b);
    single(run, word + 2, found.c);
    single(run, word + 3, found.d);
  }

  // Whether the quad at `word` may hold a stamp. It avoids the slow division where it can.
  [[nodiscard]] PSBENCH_HOST_DEVICE bool may_hold_stamps(std::uint64_t word) const {
    const StampLayout& stamps = expected.stamps;
    constexpr std::uint64_t kSpacing = StampLayout::kPageSpacing;
    const std::uint64_t within = word < stamps.chunk ? word : word % stamps.chunk;
    const std::uint64_t length = stamps.length_from(word - within, words);
    if (within < stamps.owners || within + kQuadWords + stamps.owners > length) return true;
    return stamps.paged && (stamps.spacing() != kSpacing ||
                            (within + kQuadWords - 1) % kSpacing < stamps.owners + kQuadWords - 1);
  }
};

struct Add {
  DType dtype;
  std::uint32_t* tensor;
  const std::uint32_t* augend;
  const std::uint32_t* addend;
  std::uint64_t count;
  Sign sign;

  [[nodiscard]] std::uint64_t items() const { return count / kQuadWords; }

  [[nodiscard]] PSBENCH_HOST_DEVICE std::uint32_t plus(std::uint32_t x, std::uint32_t y) const {
    return add_words(dtype, x, y, sign);
  }

  /// Adds, and passes each of the addend's quads and single words to a callback, with its index.
  template <class OnQuad, class OnSingle>
  PSBENCH_HOST_DEVICE void run(Thread thread, OnQuad see_quad, OnSingle see_single) const {
    split_of(tensor, count)
        .visit(
            thread,
            [&](std::uint64_t i) {
              const Quad x = quad_at(augend, i);
              const Quad y = quad_at(addend, i);
              store_quad(tensor + i,
                         {plus(x.a, y.a), plus(x.b, y.b), plus(x.c, y.c), plus(x.d, y.d)});
              see_quad(i, y);
            },
            [&](std::uint64_t i) {
              const std::uint32_t y = addend[i];
              tensor[i] = plus(augend[i], y);
              see_single(i, y);
            });
  }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    run(thread, [](std::uint64_t, Quad) {}, [](std::uint64_t, std::uint32_t) {});
  }
};

/// Reads the addend only once, since that may cross NVLink or PCIe.
struct AddAndVerify {
  Add add;
  RunVerifier judge;
  std::uint64_t run;    ///< The index in the tensor of the run's first word.
  std::uint64_t begin;  ///< The index in the run of the addend's first word.

  [[nodiscard]] std::uint64_t items() const { return add.items(); }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    add.run(
        thread, [&](std::uint64_t i, Quad found) { judge.quad(run, begin + i, found); },
        [&](std::uint64_t i, std::uint32_t bits) { judge.single(run, begin + i, bits); });
  }
};

/// Checks the words on their way, since reading the copy back would take half as long again.
struct CopyAndVerify {
  std::uint32_t* to;
  const std::uint32_t* from;
  std::uint64_t count;
  RunVerifier judge;
  std::uint64_t run;  ///< This member and the next are as in AddAndVerify.
  std::uint64_t begin;

  /// With four quads for each thread, an H100 is about 15% faster than with one.
  [[nodiscard]] std::uint64_t items() const { return count / (4 * kQuadWords); }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    split_of(to, count).visit(
        thread,
        [&](std::uint64_t i) {
          const Quad found = quad_at(from, i);
          store_quad(to + i, found);
          judge.quad(run, begin + i, found);
        },
        [&](std::uint64_t i) { judge.single(run, begin + i, to[i] = from[i]); });
  }
};

struct Fill {
  std::uint32_t* tensor;
  Range range;
  TestValues values;

  [[nodiscard]] std::uint64_t items() const { return range.count() / kQuadWords; }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    std::uint32_t* first = tensor + range.begin;
    const auto due = [&](std::uint64_t i) { return word_bits(values, range.begin + i); };
    split_of(first, range.count())
        .visit(
            thread,
            [&](std::uint64_t i) {
              store_quad(first + i, {due(i), due(i + 1), due(i + 2), due(i + 3)});
            },
            [&](std::uint64_t i) { first[i] = due(i); });
  }
};

/// Numbers the chunks of some runs, so that each can have threads of its own.
struct ChunkGrid {
  Runs runs;
  StampLayout layout;

  struct Chunk {
    std::uint64_t start;  ///< The index in the tensor of its first word.
    std::uint64_t length;
  };

  [[nodiscard]] constexpr std::uint64_t in_a_run() const {
    return Range{0, runs.words, layout.chunk}.count();
  }
  [[nodiscard]] constexpr std::uint64_t count() const { return runs.starts.count() * in_a_run(); }
  [[nodiscard]] constexpr Chunk at(std::uint64_t number) const {
    const std::uint64_t start = number % in_a_run() * layout.chunk;
    return {runs.starts.at(number / in_a_run()) + start, layout.length_from(start, runs.words)};
  }
};

struct Stamp {
  std::uint32_t* tensor;
  ChunkGrid chunks;
  Range owners;
  std::uint32_t bits;

  [[nodiscard]] constexpr std::uint64_t most_groups() const {
    return chunks.layout.groups_in(chunks.layout.length_from(0, chunks.runs.words));
  }
  [[nodiscard]] constexpr std::uint64_t items() const { return chunks.count() * most_groups(); }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    for (std::uint64_t n = thread.index; n < items(); n += thread.total) {
      const ChunkGrid::Chunk chunk = chunks.at(n / most_groups());
      const std::uint64_t group = n % most_groups();
      if (group >= chunks.layout.groups_in(chunk.length)) continue;
      const std::uint64_t first = chunks.layout.start_of(group, chunk.length);
      for (std::uint64_t owner = owners.begin; owner < owners.end; ++owner) {
        if (first + owner < chunk.length) tensor[chunk.start + first + owner] = bits;
      }
    }
  }
};

struct Check {
  const std::uint32_t* words;
  Selection selection;
  RunVerifier judge;

  [[nodiscard]] constexpr std::uint64_t in_a_run() const { return selection.end - selection.begin; }
  [[nodiscard]] std::uint64_t items() const {
    return selection.runs.starts.count() * in_a_run() / kQuadWords;
  }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    const Range& starts = selection.runs.starts;
    if (starts.end - starts.begin > starts.stride) {
      for (std::uint64_t n = thread.index; n < starts.count() * in_a_run(); n += thread.total) {
        const std::uint64_t run = starts.at(n / in_a_run());
        const std::uint64_t word = selection.begin + n % in_a_run();
        judge.single(run, word, words[run + word - selection.base]);
      }
      return;
    }
    const std::uint64_t run = starts.at(0);
    const std::uint32_t* first = words + (run + selection.begin - selection.base);
    split_of(first, in_a_run())
        .visit(
            thread,
            [&](std::uint64_t i) { judge.quad(run, selection.begin + i, load_quad(first + i)); },
            [&](std::uint64_t i) { judge.single(run, selection.begin + i, first[i]); });
  }
};

struct SpotVerify {
  const std::uint32_t* tensor;
  ChunkGrid chunks;
  Expectation expected;
  Verdict* verdict;

  [[nodiscard]] constexpr std::uint64_t items() const { return 2 * chunks.count(); }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    for (std::uint64_t n = thread.index; n < items(); n += thread.total) {
      const ChunkGrid::Chunk chunk = chunks.at(n / 2);
      const std::uint64_t word = n % 2 == 0 ? expected.owner : expected.stamps.owners;
      const std::uint64_t index = chunk.start + word;
      if (word < chunk.length)
        verdict->judge(index, tensor[index], expected.at(index, word, chunk.length));
    }
  }
};

struct Sum {
  const std::uint32_t* words;
  std::uint64_t count;
  std::uint64_t position;
  Verdict* verdict;

  /// Each thread takes many words, and so there are few atomics.
  [[nodiscard]] std::uint64_t items() const { return count / (64 * kQuadWords); }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    std::uint32_t total = 0;
    const auto take = [&](std::uint64_t i, std::uint32_t bits) {
      total += checksum_term(bits, position + i);
    };
    split_of(words, count)
        .visit(
            thread,
            [&](std::uint64_t i) {
              const Quad found = load_quad(words + i);
              take(i, found.a);
              take(i + 1, found.b);
              take(i + 2, found.c);
              take(i + 3, found.d);
            },
            [&](std::uint64_t i) { take(i, words[i]); });
#ifdef __CUDA_ARCH__
    atomicAdd(&verdict->checksum, total);
#else
    verdict->checksum += total;
#endif
  }
};

}  // namespace psbench::kernels::cuda
