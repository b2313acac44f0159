#include "psbench/bench/patterns/schedule/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "psbench/base/text.h"
#include "psbench/bench/patterns/schedule/schedule_file.h"

namespace psbench::bench {
namespace {

constexpr std::array kOperationNames{
    "allreduce", "reduce-scatter", "allgather", "broadcast", "reduce", "barrier", "alltoall",
    "alltoallv", "gather",         "scatter",   "send",      "recv",   "compute", "request"};

std::string without_separators(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char c) { return c == '-' || c == '_' || c == ' '; });
  return letters;
}

}  // namespace

const char* name_of(OperationKind kind) {
  return kOperationNames.at(static_cast<std::size_t>(kind));
}

std::vector<std::string> operation_names() {
  return {kOperationNames.begin(), kOperationNames.end()};
}

std::optional<OperationKind> operation_named(std::string_view name) {
  static const std::map<std::string, OperationKind> known = [] {
    std::map<std::string, OperationKind> kinds{{"receive", OperationKind::Receive},
                                               {"allreducebarrier", OperationKind::Barrier}};
    for (std::size_t index = 0; index < kOperationNames.size(); ++index)
      kinds[without_separators(kOperationNames[index])] = static_cast<OperationKind>(index);
    return kinds;
  }();
  std::string letters = without_separators(name);
  for (const std::string_view suffix : {"coalesced", "tensor", "into", "base", "single", "oop"}) {
    if (letters.ends_with(suffix)) letters.resize(letters.size() - suffix.size());
  }
  const auto found = known.find(letters);
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::uint64_t> bytes_of_element(std::string_view type) {
  static const std::map<std::uint64_t, std::vector<std::string_view>> names{
      {1, {"byte", "char", "bool", "int8", "uint8", "signedchar", "unsignedchar", "fp8"}},
      {2, {"half", "bfloat16", "float16", "bf16", "fp16", "short", "shortint", "int16", "uint16"}},
      {4, {"float", "float32", "fp32", "int", "int32", "uint32", "complexhalf"}},
      {8,
       {"double", "float64", "fp64", "long", "longint", "int64", "uint64", "complexfloat",
        "complex64", "complex<float>"}},
      {16, {"complexdouble", "complex128", "complex<double>"}}};
  std::string letters = without_separators(type);
  for (const std::string_view prefix : {"c10::", "torch."}) {
    if (letters.starts_with(prefix)) letters.erase(0, prefix.size());
  }
  // PyTorch packs two float4 numbers into each element.
  if (letters.starts_with("float8") || letters.starts_with("float4")) return 1;
  for (const auto& [bytes, spellings] : names) {
    if (std::ranges::count(spellings, letters) > 0) return bytes;
  }
  return std::nullopt;
}

std::vector<double> Schedule::request_times() const {
  std::vector<double> times;
  for (const std::uint32_t index : sequence_of(0).operations) {
    if (operations[index].kind == OperationKind::Request)
      times.push_back(operations[index].seconds());
  }
  return times;
}

std::string Schedule::describe(std::uint32_t rank, std::size_t position) const {
  constexpr std::size_t kLongestLine = 60;
  std::string line = format_operation(*this, operations[sequence_of(rank).operations[position]]);
  if (line.size() > kLongestLine) line.replace(kLongestLine, std::string::npos, "...");
  return fmt::format("operation {} of rank {} ({})", position + 1, rank, line);
}

}  // namespace psbench::bench
