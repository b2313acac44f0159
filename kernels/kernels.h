#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "psbench/kernels/test_values.h"

namespace psbench::kernels {

struct Mismatch {
  std::uint64_t index = 0;
  std::uint32_t found_bits = 0;
};

/// Arithmetic on tensors in one kind of memory. Any thread may call it. A thread's calls take
/// effect in order but may return early: finish() and the checks wait for those that came before.
class Kernels {
 public:
  virtual ~Kernels() = default;

  /// sum = augend ± addend, for `count` words. The sum may be the augend itself; otherwise they
  /// must not overlap.
  virtual void add_into(DType dtype, std::byte* sum, const std::byte* augend,
                        const std::byte* addend, std::uint64_t count, Sign sign) = 0;

  void add(DType dtype, std::byte* sum, const std::byte* addend, std::uint64_t count) {
    add_into(dtype, sum, sum, addend, count, Sign::Plus);
  }

  virtual void copy(std::byte* to, const std::byte* from, std::uint64_t count) = 0;

  /// Writes the test values to words [begin, end).
  virtual void fill(std::byte* tensor, std::uint64_t begin, std::uint64_t end,
                    const TestValues& values) = 0;

  /// The first word of the range, outside the gaps, that differs from the test values. Here and in
  /// check_stamps(), any such word will do if the range wraps.
  virtual std::optional<Mismatch> check(const std::byte* tensor, Range range,
                                        const TestValues& values, Gaps gaps) = 0;

  /// Sets every word of the range to `bits`.
  virtual void stamp(std::byte* tensor, Range range, std::uint32_t bits) = 0;

  /// The first word of the range that lies outside the bounds.
  virtual std::optional<Mismatch> check_stamps(const std::byte* tensor, Range range,
                                               Bounds bounds) = 0;

  /// Runs `checks`, whose calls of check() and check_stamps() may each return nothing without
  /// waiting. False if any of those would have found a mismatch; the caller then repeats them to
  /// find it.
  virtual bool all_pass(const std::function<void()>& checks) {
    checks();
    return true;
  }

  virtual void finish() = 0;

  /// The most words worth handing to one call. Callers lock and report progress in between.
  [[nodiscard]] virtual std::uint64_t tile_words() const = 0;

  /// The instruction set or device in use.
  [[nodiscard]] virtual std::string name() const = 0;
};

/// Kernels for host memory, in the widest vectors that this CPU has. Any alignment will do.
std::unique_ptr<Kernels> make_cpu_kernels();

std::string highway_version();

}  // namespace psbench::kernels
