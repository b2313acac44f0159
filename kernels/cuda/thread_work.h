// What one GPU thread does in each kernel. It is plain C++, so the host tests run it too.
#pragma once

#include <cstdint>

#include "psbench/kernels/test_values.h"

#ifdef __CUDACC__
#define PSBENCH_HOST_DEVICE __host__ __device__
#else
#define PSBENCH_HOST_DEVICE
#endif

namespace psbench::kernels::cuda {

constexpr std::uint64_t kThreadsPerBlock = 256;
constexpr std::uint64_t kQuadWords = 4;
constexpr std::uint64_t kNoMismatch = UINT64_MAX;

/// Moved by one 16-byte instruction.
struct alignas(16) Quad {
  std::uint32_t a, b, c, d;
};

/// A thread's number, and how many there are.
struct Thread {
  std::uint64_t index = 0;
  std::uint64_t total = 1;
};

/// A thread for each item, as far as a grid goes. Beyond that, threads loop.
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

PSBENCH_HOST_DEVICE inline void store_quad(std::uint32_t* aligned, Quad quad) {
#ifdef __CUDA_ARCH__
  // The compiler would split a plain store of separately computed words.
  __stwb(reinterpret_cast<uint4*>(aligned), make_uint4(quad.a, quad.b, quad.c, quad.d));
#else
  *reinterpret_cast<Quad*>(aligned) = quad;
#endif
}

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

  /// Where the tensor has an aligned quad. An operand need not have one there.
  [[nodiscard]] PSBENCH_HOST_DEVICE static Quad quad_at(const std::uint32_t* operand,
                                                        std::uint64_t i) {
    if (reinterpret_cast<std::uintptr_t>(operand + i) % sizeof(Quad) == 0)
      return load_quad(operand + i);
    return {operand[i], operand[i + 1], operand[i + 2], operand[i + 3]};
  }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    split_of(tensor, count)
        .visit(
            thread,
            [&](std::uint64_t i) {
              const Quad x = quad_at(augend, i);
              const Quad y = quad_at(addend, i);
              store_quad(tensor + i,
                         {plus(x.a, y.a), plus(x.b, y.b), plus(x.c, y.c), plus(x.d, y.d)});
            },
            [&](std::uint64_t i) { tensor[i] = plus(augend[i], addend[i]); });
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

struct Stamp {
  std::uint32_t* tensor;
  Range range;
  std::uint32_t bits;

  [[nodiscard]] std::uint64_t items() const { return range.count(); }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    for (std::uint64_t n = thread.index; n < range.count(); n += thread.total)
      tensor[range.at(n)] = bits;
  }
};

/// Finds the first word that differs from the test values or, with `stamps`, is out of bounds.
struct Check {
  const std::uint32_t* tensor;
  Range range;
  TestValues values;
  Gaps gaps;
  bool stamps;
  Bounds bounds;
  std::uint64_t* first_wrong;

  [[nodiscard]] std::uint64_t items() const {
    return range.contiguous() ? range.count() / kQuadWords : range.count() * range.width;
  }

  PSBENCH_HOST_DEVICE void test(std::uint64_t index, std::uint32_t bits) const {
    if (stamps ? bounds.contains(bits) : bits == word_bits(values, index) || gaps.contains(index))
      return;
#ifdef __CUDA_ARCH__
    atomicMin(reinterpret_cast<unsigned long long*>(first_wrong), index);
#else
    if (index < *first_wrong) *first_wrong = index;
#endif
  }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    if (!range.contiguous()) {
      for (std::uint64_t n = thread.index; n < range.count() * range.width; n += thread.total) {
        const std::uint64_t index = range.at(n / range.width) + n % range.width;
        test(index, tensor[index]);
      }
      return;
    }
    const auto single = [&](std::uint64_t n) { test(range.begin + n, tensor[range.begin + n]); };
    const auto quad = [&](std::uint64_t n) {
      const std::uint64_t index = range.begin + n;
      const Quad found = load_quad(tensor + index);
      test(index, found.a);
      test(index + 1, found.b);
      test(index + 2, found.c);
      test(index + 3, found.d);
    };
    split_of(tensor + range.begin, range.count()).visit(thread, quad, single);
  }
};

}  // namespace psbench::kernels::cuda
