#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "psbench/kernels/expectation.h"

namespace psbench::kernels {

struct Mismatch {
  std::uint64_t index = 0;
  std::uint32_t found_bits = 0;
  Bounds expected;
};

/// sum = augend ± addend. The sum may be the augend itself; otherwise they must not overlap.
struct Addition {
  std::byte* sum = nullptr;
  const std::byte* augend = nullptr;
  const std::byte* addend = nullptr;
  Sign sign = Sign::Plus;
  /// The sum would leave the CPU's caches before it is read, so it may be written past them.
  bool streams = false;
};

/// Verifies one link's data against its expected values. Its calls take effect in order with the
/// calling thread's Kernels, and their findings are kept until collect().
class Checker {
 public:
  struct Findings {
    std::optional<Mismatch> mismatch;
    std::uint32_t checksum = 0;
  };

  virtual ~Checker() = default;

  virtual void check(const std::byte* words, const Selection& selection,
                     const Expectation& expected) = 0;

  /// Checks two words of each chunk: the first stamp of `expected.owner`, and the first test value.
  virtual void spot_check(const std::byte* tensor, const Runs& runs,
                          const Expectation& expected) = 0;

  /// add() checks its addend, and copy() its source, while reading it, which saves a pass over
  /// memory. The selection has one run. The copy bypasses the CPU's caches.
  virtual void add(const Addition& addition, const Selection& selection,
                   const Expectation& expected) = 0;
  virtual void copy(std::byte* to, const std::byte* from, const Selection& selection,
                    const Expectation& expected) = 0;

  /// Adds words to the checksum. `position` is the first one's place in the whole vector.
  virtual void sum(const std::byte* words, std::uint64_t count, std::uint64_t position) = 0;

  /// Waits for the calling thread's work, like Kernels::finish(). Returns and resets the findings.
  virtual Findings collect() = 0;
};

/// Arithmetic on tensors in one kind of memory. Any thread may call it. A thread's calls take
/// effect in order but may return early: finish() waits for those that came before.
class Kernels {
 public:
  virtual ~Kernels() = default;

  virtual void add_into(DType dtype, const Addition& addition, std::uint64_t count) = 0;

  void add(DType dtype, std::byte* sum, const std::byte* addend, std::uint64_t count) {
    add_into(dtype, {sum, sum, addend}, count);
  }

  virtual void copy(std::byte* to, const std::byte* from, std::uint64_t count) = 0;

  /// Writes the test values to words [begin, end).
  virtual void fill(std::byte* tensor, std::uint64_t begin, std::uint64_t end,
                    const TestValues& values) = 0;

  /// Sets the stamps of a range of owners to `bits`.
  virtual void stamp(std::byte* tensor, const Runs& runs, const StampLayout& layout, Range owners,
                     std::uint32_t bits) = 0;

  [[nodiscard]] virtual std::unique_ptr<Checker> make_checker() = 0;

  virtual void finish() = 0;

  /// The most words to pass to one call. Callers take locks and report progress between calls.
  [[nodiscard]] virtual std::uint64_t tile_words() const = 0;

  /// The instruction set or device in use.
  [[nodiscard]] virtual std::string name() const = 0;
};

/// Kernels for host memory, in the widest vectors that this CPU has. Any alignment will do.
std::unique_ptr<Kernels> make_cpu_kernels();

std::string highway_version();

}  // namespace psbench::kernels
