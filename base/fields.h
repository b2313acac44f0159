#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>

/// Lists the members of a struct that go into JSON, under their own names; see json.h. A member
/// whose key is a C++ keyword ends in an underscore, which the key does not have.
#define PSBENCH_FIELDS(...)                                     \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  void pass_fields_to(auto function) { function(__VA_ARGS__); } \
  void pass_fields_to(auto function) const { function(__VA_ARGS__); }

namespace psbench {

using Scalar = std::variant<bool, std::uint64_t, double, std::string>;

/// Removes the first name from a PSBENCH_FIELDS list, and returns its key.
std::string_view take_field_name(std::string_view& names);

/// Calls visit(name, member) for each member that PSBENCH_FIELDS lists.
template <class T, class Visit>
void for_each_field(T& object, [[maybe_unused]] Visit visit) {
  [[maybe_unused]] std::string_view names = T::kFieldNames;
  object.pass_fields_to([&](auto&... field) { (visit(take_field_name(names), field), ...); });
}

}  // namespace psbench
