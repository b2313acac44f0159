// Reads the values that PyTorch's traces have in common. All of it throws UsageError, or an
// exception of the JSON library for a value of the wrong kind.
#pragma once

#include <nlohmann/json.hpp>

#include "psbench/bench/traces/rank_trace.h"

namespace psbench::bench {

/// The project's Json type keeps the order of keys, which makes it slower to fill.
using TraceJson = nlohmann::json;

/// Returns null for a key or an index that is missing.
const TraceJson& member_of(const TraceJson& object, const char* key);
const TraceJson& item_of(const TraceJson& list, std::size_t index);

/// Returns a string as it is, a number as text, and an empty string for null.
std::string text_in(const TraceJson& value);
/// Reads a whole number that is not negative, with or without quotes.
std::optional<std::uint64_t> count_in(const TraceJson& value);
/// Reads a list of such numbers, with or without quotes. Gives nothing if it has been cut short.
std::optional<std::vector<std::uint64_t>> counts_in(const TraceJson& value);
RankList as_ranks(const std::vector<std::uint64_t>& numbers);

/// Returns the number of elements in a tensor of this shape.
double elements_in(const TraceJson& shape);
/// Notes it in the trace if the type is unknown, and then takes it for float32.
std::uint64_t bytes_of(double elements, const std::string& type, RankTrace& trace);

/// Notes it in the trace if psbench has no such operation. Gives nothing then, and also for an
/// entry that stands for no traffic.
std::optional<OperationKind> kind_in_trace(const std::string& name, RankTrace& trace);

}  // namespace psbench::bench
