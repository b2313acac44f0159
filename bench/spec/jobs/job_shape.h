// The flags that shape a generated job.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace psbench::bench {

/// The value of --parallelism. A degree of 0 was not given.
struct Parallelism {
  std::uint32_t tensor = 0;
  std::uint32_t pipeline = 0;
  std::uint32_t data = 0;
  std::uint32_t sharded = 0;
  std::uint32_t expert = 0;

  /// Throws UsageError.
  static Parallelism parse(const std::string& text);
  [[nodiscard]] std::string text() const;

  /// Returns all degrees. Unless dp was given, it is what fills `ranks`, or
  /// else the least that the expert groups need. Throws UsageError.
  [[nodiscard]] Parallelism completed(std::uint32_t ranks) const;
  [[nodiscard]] std::uint32_t ranks_in_stage() const { return tensor * sharded * data; }
  [[nodiscard]] std::uint32_t ranks() const { return ranks_in_stage() * pipeline; }
};

/// The value of --skew: how tokens are routed to experts.
struct Skew {
  enum class Kind : std::uint8_t { Uniform, Zipf, HotRank };

  Kind kind = Kind::Uniform;
  double strength = 0;  ///< Zipf's exponent, or the weight of the first rank's experts.

  /// Throws UsageError.
  static Skew parse(const std::string& text);
  [[nodiscard]] std::string text() const;
};

}  // namespace psbench::bench
