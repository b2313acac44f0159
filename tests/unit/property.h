#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdint>
#include <sstream>

namespace psbench {

/// Checks a RapidCheck property on the same 200 inputs every time.
template <class Property>
void expect_property(Property property) {
  const auto result =
      rc::detail::checkTestable(std::move(property), rc::detail::TestMetadata{},
                                rc::detail::TestParams{.seed = 6116, .maxSuccess = 200});
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << message.str();
}

inline std::uint64_t any_below(std::uint64_t limit) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::uint64_t>(0, limit));
}

}  // namespace psbench
