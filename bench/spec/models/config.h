#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <string>

#include "psbench/bench/spec/models/families.h"

namespace psbench::bench {

/// The values of a config.json, with its family's defaults. Its methods throw UsageError.
class ModelConfig {
 public:
  /// Families spell some keys differently. The first that the file has counts.
  using Keys = std::initializer_list<const char*>;

  /// This limit keeps the product of two sizes from overflowing.
  static constexpr std::uint64_t kLargestSide = 1 << 24;

  explicit ModelConfig(const nlohmann::json& file);

  [[nodiscard]] const Family* family() const { return family_; }

  /// Returns null if the file has none of the keys.
  [[nodiscard]] const nlohmann::json& value(Keys keys) const;
  [[nodiscard]] bool has(Keys keys) const { return !value(keys).is_null(); }
  /// Returns the text in lower case, or an empty string.
  [[nodiscard]] std::string name(Keys keys) const;
  [[nodiscard]] std::uint64_t size(Keys keys, std::uint64_t most = kLargestSide) const;
  /// Works as size() does, but allows 0, and gives `usual` for a missing key.
  [[nodiscard]] std::uint64_t size_or(std::uint64_t usual, Keys keys,
                                      std::uint64_t most = kLargestSide) const;
  [[nodiscard]] bool is_on(Feature feature) const;

 private:
  [[nodiscard]] const char* key_among(Keys keys) const;

  nlohmann::json values_;
  const Family* family_ = nullptr;
};

}  // namespace psbench::bench
