// Reads a trace of inference requests in Mooncake's format: a line of JSON for each.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace psbench::bench {

struct InferenceRequest {
  double seconds = 0;  ///< The time since the first request.
  std::uint64_t tokens = 0;
};

constexpr std::uint64_t kMostTokens = 100'000'000;

/// Returns the requests in the order of their times. Throws UsageError, which names the line.
std::vector<InferenceRequest> parse_requests(const std::string& text);

}  // namespace psbench::bench
