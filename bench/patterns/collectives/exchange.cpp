// The collectives in which ranks send each other separate tensors, each on a link of its own:
// all-to-all, its uneven form, and sendrecv.
#include <fmt/format.h>

#include <functional>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/collectives/collective.h"
#include "psbench/bench/patterns/factories.h"

namespace psbench::bench {
namespace {

class Exchange final : public Collective {
 public:
  /// Gives what one rank sends to another in a stream, or nothing if they need no link.
  using PartOf = std::function<std::optional<Shard>(std::uint32_t from, std::uint32_t to,
                                                    std::uint32_t stream)>;

  Exchange(const Workload& workload, const Strategy& strategy, PartOf part_of,
           double busbw_per_algbw)
      : Collective(workload, strategy),
        part_of_(std::move(part_of)),
        busbw_per_algbw_(busbw_per_algbw) {
    // Without a matrix, every rank sends what the first one does.
    const std::uint32_t senders = workload.matrix.empty() ? 1 : ranks_;
    for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
      for (std::uint32_t pair = 0; pair < senders * ranks_; ++pair) {
        if (const auto part = part_of_(pair / ranks_, pair % ranks_, stream))
          stripes_.push_back(*part);
      }
    }
  }

  [[nodiscard]] Accounting accounting() const override {
    return {Role::Worker, std::nullopt, busbw_per_algbw_, traits_.whole_vector ? 1 : ranks_};
  }

 private:
  // Each rank takes its peers in order of distance, so that no two begin with the same one. Its own
  // part comes last.
  void build_stream(PlanBuilder& /*plan*/, Operation& operation, const Group& ranks,
                    std::uint32_t stream) const override {
    const std::uint32_t rank = ranks.rank();
    const auto input_of = [&](std::uint32_t from) { return weights_.contents(weights_.of(from)); };
    std::map<std::uint32_t, TensorRef> inputs;
    for (std::uint32_t distance = 1; distance <= ranks_; ++distance) {
      if (const auto part = part_of_(rank, ranks.after(distance), stream))
        inputs[distance] = operation.add_input(unique_to(ranks[rank], *part), input_of(rank));
    }
    std::optional<LinkEnd> first_out;
    for (std::uint32_t distance = 1; distance <= ranks_; ++distance) {
      if (distance < ranks_ && inputs.contains(distance)) {
        const LinkEnd out =
            operation.link_to(ranks[ranks.after(distance)], flow_of(inputs[distance]));
        out.send(inputs[distance].whole());
        first_out = first_out.value_or(out);
      }
      const std::uint32_t from = ranks.before(distance);
      const auto part = part_of_(from, rank, stream);
      if (!part) continue;
      const TensorRef result = operation.add_output("result", unique_to(ranks[from], *part));
      if (from != rank) {
        operation.link_from(ranks[from], flow_of(result)).receive(result.whole(), {input_of(from)});
      } else if (first_out) {
        first_out->copy(inputs[distance].whole(), result);
      }
      operation.expect(result, {{0, part->words}}, input_of(from));
    }
  }

  [[nodiscard]] Flow flow_of(const TensorRef& tensor) const {
    return {
        traits_.whole_vector ? "sendrecv" : "all-to-all", {tensor}, true, Handshake::Acknowledge};
  }

  PartOf part_of_;
  double busbw_per_algbw_;
};

}  // namespace

// Part j of rank i's input becomes part i of rank j's result.
std::unique_ptr<Pattern> make_alltoall(const Workload& workload, const Strategy& strategy) {
  const std::uint32_t ranks = workload.ranks_in_group();
  std::vector<Shard> parts;
  for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
    const Shard stripe = workload.stripe(0, stream);
    for (std::uint32_t to = 0; to < ranks; ++to) parts.push_back(stripe.part(ranks, to));
  }
  const auto part_of = [parts, ranks](std::uint32_t /*from*/, std::uint32_t to,
                                      std::uint32_t stream) { return parts[stream * ranks + to]; };
  return std::make_unique<Exchange>(workload, strategy, part_of, (ranks - 1.0) / ranks);
}

// Every rank sends its vector to the next.
std::unique_ptr<Pattern> make_sendrecv(const Workload& workload, const Strategy& strategy) {
  if (workload.in_flight > 1) return make_streamed_sendrecv(workload, strategy);
  const auto part_of = [&workload](std::uint32_t from, std::uint32_t to, std::uint32_t stream) {
    const bool is_next = to == (from + 1) % workload.ranks_in_group();
    return is_next ? std::optional(workload.stripe(0, stream)) : std::nullopt;
  };
  return std::make_unique<Exchange>(workload, strategy, part_of, 1);
}

// busbw is the rate of the rank that sends or receives the most.
std::unique_ptr<Pattern> make_alltoallv(const Workload& workload, const Strategy& strategy) {
  const std::size_t ranks = workload.matrix.size();
  if (ranks == 0)
    throw UsageError(workload.strategy + " needs a table of sizes; add --matrix FILE");
  if (ranks != workload.ranks_in_group()) {
    throw UsageError(fmt::format(
        "the matrix has {0} ranks, not {1}; use --workers {0}, or --group-size {0} to run it in "
        "several groups",
        ranks, workload.ranks_in_group()));
  }
  std::vector<std::uint64_t> busier_way(ranks);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    for (std::size_t peer = 0; peer < ranks; ++peer) {
      sent += workload.matrix[rank][peer];
      received += workload.matrix[peer][rank];
    }
    busier_way[rank] = std::max(sent, received);
  }
  const auto part_of = [&workload, busier_way](std::uint32_t from, std::uint32_t to,
                                               std::uint32_t stream) -> std::optional<Shard> {
    const std::uint64_t words = workload.matrix[from][to];
    // A task needs a link, so an idle rank has an empty one to the next.
    const bool keeps_pace = busier_way[from] == 0 && to == (from + 1) % busier_way.size();
    if (words == 0 && !keeps_pace) return std::nullopt;
    return Shard{.origin = to, .words = words, .chunk = workload.chunk_words}.part(workload.streams,
                                                                                   stream);
  };
  const auto busiest = static_cast<double>(std::ranges::max(busier_way) * kernels::kWordBytes);
  return std::make_unique<Exchange>(
      workload, strategy, part_of,
      busiest * workload.workers / static_cast<double>(workload.bytes_of_all_workers()));
}

}  // namespace psbench::bench
