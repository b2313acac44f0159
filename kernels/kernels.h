#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "psbench/kernels/pattern.h"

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

  /// sum[i] += addend[i]. The two must not overlap.
  virtual void add(DType dtype, std::byte* sum, const std::byte* addend, std::uint64_t count) = 0;

  /// Writes the pattern to elements [begin, end).
  virtual void fill(std::byte* tensor, std::uint64_t begin, std::uint64_t end,
                    const Pattern& pattern) = 0;

  /// The first element of the range, outside the gaps, that differs from the pattern.
  virtual std::optional<Mismatch> check(const std::byte* tensor, Range range,
                                        const Pattern& pattern, Gaps gaps) = 0;

  /// Sets every element of the range to `bits`.
  virtual void stamp(std::byte* tensor, Range range, std::uint32_t bits) = 0;

  /// The first element of the range that lies outside the bounds.
  virtual std::optional<Mismatch> check_stamps(const std::byte* tensor, Range range,
                                               Bounds bounds) = 0;

  virtual void finish() = 0;

  /// The most elements worth handing to one call. Callers lock and report progress in between.
  [[nodiscard]] virtual std::uint64_t block_elements() const = 0;

  /// The instruction set or device in use.
  [[nodiscard]] virtual std::string name() const = 0;
};

/// Kernels for host memory, in the widest vectors that this CPU has. Any alignment will do.
std::unique_ptr<Kernels> make_cpu_kernels();

std::string highway_version();

}  // namespace psbench::kernels
