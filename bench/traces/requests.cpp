#include "psbench/bench/traces/requests.h"

#include <fmt/format.h>

#include <map>
#include <sstream>

#include "psbench/base/errors.h"
#include "psbench/base/json.h"

namespace psbench::bench {
namespace {

InferenceRequest request_in(const std::string& line) {
  Json json;
  try {
    json = parse_json(line);
  } catch (const JsonError& error) {
    throw UsageError(fmt::format("{}; each line must be a whole JSON object", error.what()));
  }
  const auto number = [&](const char* key, double least, double most) {
    if (!json.contains(key)) throw UsageError(fmt::format("it has no \"{}\"; add that", key));
    if (const Json& value = json.at(key);
        value.is_number() && value.get<double>() >= least && value.get<double>() <= most)
      return value.get<double>();
    throw UsageError(fmt::format("its \"{}\" must be a number from {} to {:.0f}, without quotes",
                                 key, least, most));
  };
  constexpr double kLatestMillisecond = 1e13;
  return {number("timestamp", 0, kLatestMillisecond) / 1000,
          static_cast<std::uint64_t>(number("input_length", 1, kMostTokens))};
}

}  // namespace

std::vector<InferenceRequest> parse_requests(const std::string& text) {
  constexpr double kLongestSeconds = 30 * 24 * 3600;
  std::multimap<double, std::uint64_t> by_time;
  std::istringstream lines(text);
  std::size_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    try {
      const InferenceRequest request = request_in(line);
      by_time.emplace(request.seconds, request.tokens);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("line {}: {}", number, error.what()));
    }
  }
  if (by_time.empty())
    throw UsageError(R"(it has no request; write such as {"timestamp": 0, "input_length": 6758})");
  std::vector<InferenceRequest> requests;
  for (const auto& [seconds, tokens] : by_time)
    requests.push_back({seconds - by_time.begin()->first, tokens});
  if (requests.back().seconds > kLongestSeconds)
    throw UsageError("its requests span more than 30 days; give each timestamp in milliseconds");
  return requests;
}

}  // namespace psbench::bench
