#include "psbench/bench/import/nccl_collectives.h"

#include <algorithm>
#include <array>
#include <functional>

namespace psbench::bench::logs {
namespace {

// A name comes before the names that it contains. The first two look like others in a table, and
// are rare, so they must be named.
constexpr std::size_t kMustBeNamed = 2;
constexpr std::array<NcclCollective, 11> kCollectives{{
    {.name = "AlltoAllv", .in_parts = true, .passes = 1, .checks_in_place = false},
    {.name = "Hypercube", .in_parts = true},
    {.name = "AllReduce", .reduces = true, .passes = 2},
    {.name = "Reduce-Scatter", .reduces = true, .in_parts = true, .passes = 1},
    {.name = "AllGather", .in_parts = true, .passes = 1},
    {.name = "AlltoAll", .in_parts = true, .passes = 1, .checks_in_place = false},
    {.name = "SendRecv", .checks_in_place = false},
    {.name = "Broadcast", .rooted = true},
    {.name = "Reduce", .reduces = true, .rooted = true},
    {.name = "Gather", .rooted = true, .in_parts = true, .passes = 1},
    {.name = "Scatter", .rooted = true, .in_parts = true, .passes = 1},
}};

const NcclCollective* collective_in(std::string_view text, const char* suffix = "") {
  const std::string letters = letters_of(text);
  const auto* found = std::ranges::find_if(kCollectives, [&](const NcclCollective& each) {
    return letters.find(letters_of(each.name) + suffix) != std::string::npos;
  });
  return found == kCollectives.end() ? nullptr : found;
}

bool has_ratio(const NcclCollective& collective, const NcclRow& row, std::uint32_t ranks) {
  constexpr double kSlack = 1.005;
  constexpr double kManyRanks = 1e6;
  const double least = collective.busbw_per_algbw(ranks > 0 ? ranks : 2);
  const double most = collective.busbw_per_algbw(ranks > 0 ? ranks : kManyRanks);
  return row.busbw_gb_per_s.low() <= kSlack * most * row.algbw_gb_per_s.high() &&
         kSlack * row.busbw_gb_per_s.high() >= least * row.algbw_gb_per_s.low();
}

// Keeps the collectives that fit, unless none does: versions of the tool differ in these signs.
template <class Fits>
void narrow(std::vector<NcclCollective>& candidates, Fits fits) {
  if (std::ranges::any_of(candidates, fits)) std::erase_if(candidates, std::not_fn(fits));
}

}  // namespace

bool names_nccl_binary(std::string_view text) {
  return text.find("_perf") != std::string_view::npos && collective_in(text, "perf") != nullptr;
}

std::uint64_t parts_of(const NcclRow& row) {
  static const std::map<std::string, std::uint64_t> sizes{
      {"int8", 1},  {"uint8", 1},    {"char", 1},   {"f8e4m3", 1}, {"f8e5m2", 1},
      {"half", 2},  {"bfloat16", 2}, {"int", 4},    {"int32", 4},  {"uint32", 4},
      {"float", 4}, {"int64", 8},    {"uint64", 8}, {"double", 8}};
  const auto size = sizes.find(row.type);
  if (size == sizes.end() || row.count == 0 || row.bytes % row.count != 0) return 0;
  return row.bytes / row.count / size->second;
}

std::vector<NcclCollective> possible_collectives(const NcclRun& run, const std::string& origin) {
  if (const NcclCollective* stated = collective_in(run.program)) return {*stated};
  const NcclCollective* on_command_line = collective_in(run.command_line, "perf");
  const NcclCollective* in_origin = collective_in(origin, names_nccl_binary(origin) ? "perf" : "");
  const NcclCollective* named = on_command_line != nullptr ? on_command_line : in_origin;
  if (run.rows.empty())
    return named != nullptr ? std::vector{*named} : std::vector<NcclCollective>{};

  std::vector<NcclCollective> candidates(kCollectives.begin() + kMustBeNamed, kCollectives.end());
  if (named != nullptr && named < kCollectives.begin() + kMustBeNamed) candidates.push_back(*named);
  const NcclRow& row =
      std::ranges::max(run.rows, {}, [](const NcclRow& each) { return each.algbw_gb_per_s.value; });
  using Candidate = const NcclCollective&;
  narrow(candidates, [&](Candidate c) { return c.rooted == row.rooted; });
  // sendrecv prints "sum" in some versions, although it adds nothing.
  narrow(candidates,
         [&](Candidate c) { return c.reduces != row.redop.empty() || c.name == "SendRecv"; });
  if (parts_of(row) > 1) narrow(candidates, [&](Candidate c) { return c.in_parts; });
  narrow(candidates, [&](Candidate c) { return has_ratio(c, row, run.test.ranks); });
  if (named != nullptr) narrow(candidates, [&](Candidate c) { return c.name == named->name; });
  if (parts_of(row) == 1) narrow(candidates, [&](Candidate c) { return !c.in_parts; });
  if (run.has_blank_redop) narrow(candidates, [&](Candidate c) { return c.name == "AlltoAll"; });
  const auto is_checked = [&](bool in_place) {
    return std::ranges::any_of(
        run.rows, [&](const NcclRow& r) { return r.in_place == in_place && r.checked; });
  };
  if (is_checked(false))
    narrow(candidates,
           [&, checked = is_checked(true)](Candidate c) { return c.checks_in_place == checked; });
  return candidates;
}

}  // namespace psbench::bench::logs
