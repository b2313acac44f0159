#include "psbench/bench/spec/jobs/job_shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <charconv>
#include <map>
#include <numeric>
#include <regex>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/bench/patterns/schedule/schedule.h"

namespace psbench::bench {
namespace {

constexpr std::array kDegrees{
    std::pair("tp", &Parallelism::tensor), std::pair("pp", &Parallelism::pipeline),
    std::pair("dp", &Parallelism::data), std::pair("fsdp", &Parallelism::sharded),
    std::pair("ep", &Parallelism::expert)};

}  // namespace

Parallelism Parallelism::parse(const std::string& text) {
  static const std::regex degree(R"([-_x+ ]*(tp|pp|dp|fsdp|ep)[=:]?([1-9]\d{0,3}))");
  constexpr std::size_t kLongestText = 100;
  Parallelism given;
  std::string rest = lower_case(text);
  if (rest == "none") return given;
  do {
    std::smatch parts;
    if (rest.size() > kLongestText ||
        !std::regex_search(rest, parts, degree, std::regex_constants::match_continuous))
      throw UsageError("join degrees of tp, pp, dp, fsdp and ep with dashes, as in tp8-pp4-dp8");
    std::uint32_t& value = given.*std::ranges::find(kDegrees, parts.str(1), [](auto each) {
                                    return each.first;
                                  })->second;
    if (value != 0) throw UsageError(fmt::format("it has {} twice; drop one", parts.str(1)));
    value = std::stoi(parts.str(2));
    rest = parts.suffix();
  } while (!rest.empty());
  return given;
}

std::string Parallelism::text() const {
  std::vector<std::string> parts;
  for (const auto& [name, member] : kDegrees) {
    if (this->*member > 0) parts.push_back(fmt::format("{}{}", name, this->*member));
  }
  return fmt::format("{}", fmt::join(parts, "-"));
}

Parallelism Parallelism::completed(std::uint32_t ranks) const {
  Parallelism all = *this;
  for (const auto& [name, member] : kDegrees) all.*member = std::max(all.*member, 1U);
  const std::uint64_t others = std::uint64_t{all.tensor} * all.pipeline * all.sharded;
  if (data == 0) {
    all.data = ranks > 0 && ranks % others == 0
                   ? ranks / others
                   : all.expert / std::gcd(all.expert, all.tensor * all.sharded);
  }
  if (others * all.data > Schedule::kMostRanks) {
    throw UsageError(fmt::format("{} has {} ranks, and psbench runs at most {}; lower its dp",
                                 text(), others * all.data, Schedule::kMostRanks));
  }
  if (all.ranks_in_stage() % all.expert != 0) {
    throw UsageError(fmt::format(
        "expert groups are made of the {} ranks of a pipeline stage, which ep{} does not divide; "
        "change --parallelism",
        all.ranks_in_stage(), all.expert));
  }
  return all;
}

Skew Skew::parse(const std::string& text) {
  constexpr double kMostExponent = 10;
  constexpr double kMostWeight = 1e6;
  static const std::map<std::string, Skew> usual{{"uniform", {}},
                                                 {"none", {}},
                                                 {"zipf", {Kind::Zipf, 1}},
                                                 {"hot", {Kind::HotRank, 4}},
                                                 {"hot-rank", {Kind::HotRank, 4}}};
  const std::string lower = lower_case(text);
  const std::size_t colon = lower.find_first_of(":=");
  if (const auto found = usual.find(lower.substr(0, colon)); found != usual.end()) {
    Skew skew = found->second;
    if (colon == std::string::npos) return skew;
    const char* end = lower.data() + lower.size();
    const auto [stop, error] = std::from_chars(lower.data() + colon + 1, end, skew.strength);
    const bool fits = skew.kind == Kind::Zipf ? skew.strength >= 0 && skew.strength <= kMostExponent
                                              : skew.strength >= 1 && skew.strength <= kMostWeight;
    if (error == std::errc() && stop == end && fits && skew.kind != Kind::Uniform) return skew;
  }
  throw UsageError(
      "use uniform, zipf:A with an exponent from 0 to 10, or hot:W, where the first rank's experts "
      "are W times as popular as the others");
}

std::string Skew::text() const {
  if (kind == Kind::Uniform) return "uniform";
  return fmt::format("{}:{}", kind == Kind::Zipf ? "zipf" : "hot", strength);
}

}  // namespace psbench::bench
