#include "psbench/bench/patterns/schedule/rank_program.h"

#include <fmt/format.h>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/schedule/ring_steps.h"
#include "psbench/bench/patterns/schedule/traffic.h"

namespace psbench::bench {
namespace {

// Calls visit(position, operation, serial) for the operations of the round's step. The serial
// numbers ascend over all rounds, and are never 0.
template <class Visit>
void for_each_operation(const RankProgram& program, std::uint64_t round, Visit visit) {
  const Sequence& sequence = program.replay.schedule->sequence_of(program.rank);
  const std::uint64_t warmup = program.workload->warmup();
  const std::size_t step = (round < warmup ? round : round - warmup) % sequence.steps();
  for (std::uint32_t i = sequence.step_bounds[step]; i < sequence.step_bounds[step + 1]; ++i)
    visit(i, sequence.operations[i], round * sequence.operations.size() + i + 1);
}

std::uint64_t last_serial_of(const RankProgram& program, std::uint64_t round) {
  return (round + 1) * program.replay.schedule->sequence_of(program.rank).operations.size();
}

// A sender and its receiver count their operations differently, so the stamps of a link come from
// the number of its own transfers, and those of a ring from the number of its group's operations.
std::uint32_t stamp_factor(std::uint64_t round, std::uint32_t number) {
  constexpr std::uint32_t kPerRound = 0x9E3779B1;
  return 2 * (static_cast<std::uint32_t>(round) * kPerRound + number) + 1;
}

// Counts the rank's operations on the ring of each group, within one round.
class RingCounts {
 public:
  RingCounts(const RankProgram& program, std::uint64_t round) : program_(program), round_(round) {}

  /// Returns 0 for an operation that is not on a ring.
  std::uint32_t next_factor(std::uint32_t operation) {
    constexpr std::uint32_t kPerName = 1 << 22;
    const std::vector<std::uint32_t>& links = program_.blocking_links.at(operation);
    if (links.empty() || !program_.links[links[0]].is_on_ring()) return 0;
    const std::uint32_t groups = program_.replay.schedule->operations[operation].groups;
    return stamp_factor(round_, groups * kPerName + counts_[groups]++);
  }

 private:
  const RankProgram& program_;
  std::uint64_t round_;
  std::map<std::uint32_t, std::uint32_t> counts_;
};

RingSteps ring_steps(const RankProgram& program, std::uint32_t operation, std::uint32_t stream,
                     std::uint32_t factor) {
  const Participant rank(*program.replay.schedule, operation, program.rank,
                         program.replay.reduction);
  RingShape shape = rank.ring();
  shape.words = words_in_stream(shape.words, 0, program.workload->streams, stream);
  return {shape, rank, program.rings.at(stream), factor};
}

void take_own_transfer(const RankProgram& program, const ScheduledLink& link, std::uint64_t words,
                       std::uint32_t factor, std::uint32_t time_total, const StepSink& take) {
  const std::uint32_t weight = weight_of_rank(link.sends ? program.rank : link.peer);
  Transfer transfer{.tensor = link.tensor.index, .end = words};
  if (link.page_words > 0) {
    transfer.end = link.tensor.plan.shard.words;
    transfer.pages = words / link.page_words;
  }
  if (!link.sends) {
    take(step::Signal{MessageKind::Request});
    take(step::Land{transfer, arrival_of(weight, factor)});
    return take(step::Signal{MessageKind::Read});
  }
  take(step::StampPart{transfer, weight * factor});
  take(step::Await{MessageKind::Request});
  const bool is_timed = link.is_asynchronous() && link.stream == 0;
  if (is_timed) take(step::CountTime{TimeTotals::kUncounted});
  take(step::Send{transfer});
  take(step::Await{MessageKind::Read});
  if (is_timed) take(step::CountTime{time_total});
  if (link.page_words == 0) take(step::Unstamp{transfer.tensor, words - 1});
}

}  // namespace

std::uint64_t words_in_stream(std::uint64_t words, std::uint64_t page_words, std::uint32_t streams,
                              std::uint32_t stream) {
  constexpr std::uint64_t kLeastWords = (256 << 10) / kernels::kWordBytes;
  const std::uint64_t unit = std::max<std::uint64_t>(page_words, 1);
  const std::uint64_t used = std::clamp<std::uint64_t>(words / kLeastWords, 1, streams);
  return stream < used ? size_of_part(words / unit, used, stream) * unit : 0;
}

void RankProgram::generate_sequencer(std::uint64_t round, const StepSink& take) const {
  const Schedule& schedule = *replay.schedule;
  RingCounts counts(*this, round);
  std::vector<RingSteps> stamped;
  take(step::CountTime{TimeTotals::kUncounted});
  for_each_operation(*this, round, [&](std::size_t, std::uint32_t index, std::uint64_t serial) {
    const ScheduledOperation& operation = schedule.operations[index];
    if (operation.kind == OperationKind::Compute) take(step::Pause{operation.seconds()});
    if (const std::uint32_t factor = counts.next_factor(index); factor != 0) {
      for (const auto& [stream, buffers] : rings)
        stamped.emplace_back(ring_steps(*this, index, stream, factor)).stamp_input(take);
    }
    take(step::Raise{counter_of(begun), serial});
    for (const std::uint32_t link : blocking_links.at(index))
      take(step::Reach{counter_of(links[link].done), serial});
    for (const RingSteps& ring : stamped) ring.unstamp_input(take);
    stamped.clear();
    take(step::CountTime{is_point_to_point(operation.kind) ? TimeTotals::kReceives
                                                           : time_totals[index]});
  });
  for (const ScheduledLink& link : links) {
    if (link.is_asynchronous())
      take(step::Reach{counter_of(link.done), last_serial_of(*this, round)});
  }
  take(step::CountTime{TimeTotals::kLastSends});
}

void RankProgram::generate_link(std::uint32_t index, std::uint64_t round,
                                const StepSink& take) const {
  const ScheduledLink& link = links[index];
  RingCounts counts(*this, round);
  std::uint32_t transfers = 0;
  const auto take_part = [&](std::size_t position, std::uint32_t operation, std::uint64_t serial) {
    const std::uint32_t factor = link.is_on_ring() ? counts.next_factor(operation) : 0;
    const auto words = link.words_by_operation.find(operation);
    if (words == link.words_by_operation.end()) return;
    take(step::Reach{counter_of(begun), serial});
    try {
      if (link.is_on_ring()) {
        ring_steps(*this, operation, link.stream, factor).take_part(link, serial, take);
      } else {
        take_own_transfer(*this, link, words->second, stamp_factor(round, transfers++),
                          time_totals[operation], take);
      }
    } catch (const VerificationError& error) {
      throw VerificationError(fmt::format("{}, from rank {} in {}", error.what(), link.peer,
                                          replay.schedule->describe(rank, position)));
    }
    if (!link.is_asynchronous()) take(step::Raise{counter_of(link.done), serial});
  };
  for_each_operation(*this, round, take_part);
  if (link.is_asynchronous())
    take(step::Raise{counter_of(link.done), last_serial_of(*this, round)});
}

}  // namespace psbench::bench
