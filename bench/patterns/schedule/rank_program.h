// Generates the steps of one rank's links while they run, so that a long schedule needs no more
// memory than a short one. One link is the sequencer. It stamps the ring's input, starts each
// operation, and waits for the links that take part. Those carry one direction to one peer each.
#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "psbench/bench/patterns/plan_builder.h"
#include "psbench/bench/patterns/schedule/participant.h"

namespace psbench::bench {

/// A link either adds its payloads or lands them, and a send may outlast later collectives. So two
/// ranks have a link for each of these uses that they need.
enum class LinkUse : std::uint8_t { RingReduce, RingGather, Exchange, PointToPoint };

/// Each rank's data is the test values times this, so that it passes for no other rank's.
constexpr std::uint32_t weight_of_rank(std::uint32_t rank) { return 2 * rank + 1; }

/// Returns the words of a transfer that one stream carries. Small transfers use fewer streams.
std::uint64_t words_in_stream(std::uint64_t words, std::uint64_t page_words, std::uint32_t streams,
                              std::uint32_t stream);

/// Each segment of a ring begins with a chunk, since that is where its stamps lie.
constexpr std::uint64_t segment_stride(std::uint64_t largest_segment, std::uint64_t chunk) {
  return (largest_segment + chunk - 1) / chunk * chunk;
}

struct ScheduledLink {
  std::uint32_t stream = 0;
  bool sends = false;
  LinkUse use = LinkUse::Exchange;
  std::uint32_t peer = 0;
  std::uint64_t page_words = 0;

  /// The words that it moves in each operation in which it takes part.
  std::unordered_map<std::uint32_t, std::uint64_t> words_by_operation;
  std::uint64_t most_words = 0;
  TensorRef tensor;  ///< A link that is not on a ring has its own.
  Event done{};

  [[nodiscard]] bool is_on_ring() const { return use <= LinkUse::RingGather; }
  [[nodiscard]] bool is_asynchronous() const { return sends && use == LinkUse::PointToPoint; }
};

/// All rings of a stream share these.
struct RingBuffers {
  TensorRef input;
  TensorRef result;
  Event reduced{};
  Event gathered{};
};

struct RankProgram {
  Replay replay;
  std::uint32_t rank = 0;
  const Workload* workload = nullptr;
  std::vector<ScheduledLink> links;
  std::map<std::uint32_t, RingBuffers> rings;  ///< The key is the stream.
  std::vector<std::uint32_t> time_totals;      ///< See TimeTotals::of_operation.
  /// The links for which the sequencer waits in each operation.
  std::unordered_map<std::uint32_t, std::vector<std::uint32_t>> blocking_links;
  Event begun{};

  void generate_sequencer(std::uint64_t round, const StepSink& take) const;
  void generate_link(std::uint32_t index, std::uint64_t round, const StepSink& take) const;
};

}  // namespace psbench::bench
