// What one GPU thread does in each kernel. It is plain C++, so the host tests run it too.
#pragma once

#include <cstdint>

#include "psbench/kernels/pattern.h"

#ifdef __CUDACC__
#define PSBENCH_HOST_DEVICE __host__ __device__
#else
#define PSBENCH_HOST_DEVICE
#endif

namespace psbench::kernels::cuda {

constexpr std::uint64_t kThreadsPerBlock = 256;
constexpr std::uint64_t kQuadElements = 4;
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

/// A run of elements: up to three before the first aligned quad, whole quads, and up to three more.
struct Split {
  std::uint64_t head = 0;
  std::uint64_t quads = 0;
  std::uint64_t tail = 0;

  static constexpr Split of(std::uintptr_t address, std::uint64_t count) {
    const std::uint64_t to_boundary =
        (kQuadElements - address / kElementBytes % kQuadElements) % kQuadElements;
    const std::uint64_t before = to_boundary < count ? to_boundary : count;
    return {before, (count - before) / kQuadElements, (count - before) % kQuadElements};
  }

  /// Calls quad(i) and single(i) for this thread's share, i being an element's index.
  template <class OnQuad, class OnSingle>
  PSBENCH_HOST_DEVICE void visit(Thread thread, OnQuad quad, OnSingle single) const {
    for (std::uint64_t q = thread.index; q < quads; q += thread.total)
      quad(head + q * kQuadElements);
    for (std::uint64_t i = thread.index; i < head + tail; i += thread.total) {
      single(i < head ? i : i + quads * kQuadElements);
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
  const std::uint32_t* addend;
  std::uint64_t count;

  [[nodiscard]] std::uint64_t items() const { return count / kQuadElements; }

  [[nodiscard]] PSBENCH_HOST_DEVICE std::uint32_t plus(std::uint32_t x, std::uint32_t y) const {
    if (dtype == DType::Int32) return x + y;
    return std::bit_cast<std::uint32_t>(std::bit_cast<float>(x) + std::bit_cast<float>(y));
  }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    const bool aligned_alike =
        (reinterpret_cast<std::uintptr_t>(tensor) - reinterpret_cast<std::uintptr_t>(addend)) %
            sizeof(Quad) ==
        0;
    split_of(tensor, count)
        .visit(
            thread,
            [&](std::uint64_t i) {
              const Quad x = load_quad(tensor + i);
              const Quad y = aligned_alike
                                 ? load_quad(addend + i)
                                 : Quad{addend[i], addend[i + 1], addend[i + 2], addend[i + 3]};
              store_quad(tensor + i,
                         {plus(x.a, y.a), plus(x.b, y.b), plus(x.c, y.c), plus(x.d, y.d)});
            },
            [&](std::uint64_t i) { tensor[i] = plus(tensor[i], addend[i]); });
  }
};

struct Fill {
  std::uint32_t* tensor;
  Range range;
  Pattern pattern;

  [[nodiscard]] std::uint64_t items() const { return range.count() / kQuadElements; }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    std::uint32_t* first = tensor + range.begin;
    const auto due = [&](std::uint64_t i) { return element_bits(pattern, range.begin + i); };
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
      tensor[range.begin + n * range.stride] = bits;
  }
};

/// Finds the first element that differs from the pattern or, with `stamps`, is out of bounds.
struct Check {
  const std::uint32_t* tensor;
  Range range;
  Pattern pattern;
  Gaps gaps;
  bool stamps;
  Bounds bounds;
  std::uint64_t* first_wrong;

  [[nodiscard]] std::uint64_t items() const {
    return range.count() / (range.stride == 1 ? kQuadElements : 1);
  }

  PSBENCH_HOST_DEVICE void test(std::uint64_t index, std::uint32_t bits) const {
    if (stamps ? bounds.contains(bits)
               : bits == element_bits(pattern, index) || gaps.contains(index))
      return;
#ifdef __CUDA_ARCH__
    atomicMin(reinterpret_cast<unsigned long long*>(first_wrong), index);
#else
    if (index < *first_wrong) *first_wrong = index;
#endif
  }

  PSBENCH_HOST_DEVICE void operator()(Thread thread) const {
    const auto single = [&](std::uint64_t n) {
      const std::uint64_t index = range.begin + n * range.stride;
      test(index, tensor[index]);
    };
    if (range.stride > 1) {
      for (std::uint64_t n = thread.index; n < range.count(); n += thread.total) single(n);
      return;
    }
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
