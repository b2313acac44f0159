#pragma once

#include <string_view>
#include <tuple>

/// Lists the members of a struct that go into JSON, under their own names; see json.h.
#define PSBENCH_FIELDS(...)                                     \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }               \
  [[nodiscard]] auto fields() const { return std::tie(__VA_ARGS__); }
