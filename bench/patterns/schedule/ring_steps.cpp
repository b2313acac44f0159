#include "psbench/bench/patterns/schedule/ring_steps.h"

#include <array>

#include "psbench/bench/patterns/collectives/algorithm.h"

namespace psbench::bench {

RingSteps::RingSteps(RingShape shape, const Participant& rank, const RingBuffers& buffers,
                     std::uint32_t stamp_factor)
    : shape_(shape),
      group_(rank.group()),
      root_(rank.operation().peer),
      buffers_(buffers),
      stamp_factor_(stamp_factor),
      stride_(segment_stride(shape.segment(0), buffers.input.plan.shard.chunk)) {}

kernels::Range RingSteps::slice_of(std::uint32_t owner, std::uint64_t begin,
                                   std::uint64_t words) const {
  const std::uint64_t end = std::min(begin + words, shape_.segment(owner));
  return begin < end ? kernels::Range{owner * stride_ + begin, owner * stride_ + end}
                     : kernels::Range{};
}

std::uint32_t RingSteps::weight_at(std::uint32_t position) const {
  return weight_of_rank(group_[(position + root_) % shape_.size]);
}

template <class Visit>
void RingSteps::for_each_input(Visit visit) const {
  for (std::uint32_t owner = 0; owner < shape_.size && shape_.segment(owner) > 0; ++owner) {
    if (shape_.reduces() || owner == shape_.position) visit(slice_of(owner, 0, stride_));
  }
}

void RingSteps::stamp_input(const StepSink& take) const {
  for_each_input([&](kernels::Range words) {
    take(step::StampPart{{buffers_.input.index, words.begin, words.end},
                         weight_at(shape_.position) * stamp_factor_});
  });
}

void RingSteps::unstamp_input(const StepSink& take) const {
  for_each_input(
      [&](kernels::Range words) { take(step::Unstamp{buffers_.input.index, words.end - 1}); });
}

// Calls visit(hop, slice), where `slice` counts within a batch of slices that take each hop in
// turn.
template <class Visit>
void RingSteps::for_each_hop(Visit visit) const {
  const std::uint64_t words = segment_stride(kLeastSegmentWords, buffers_.input.plan.shard.chunk);
  for (std::uint64_t first = 0; first < stride_; first += kSlicesInFlight * words) {
    const auto take_hop = [&](Hop hop, std::uint32_t sent, std::uint32_t received) {
      for (std::size_t slice = 0; slice < kSlicesInFlight && first + slice * words < stride_;
           ++slice) {
        hop.sent = slice_of(sent, first + slice * words, words);
        hop.received = slice_of(received, first + slice * words, words);
        visit(hop, slice);
      }
    };
    std::uint32_t sum = 0;
    for (std::uint32_t hop = 1; shape_.reduces() && hop < shape_.size; ++hop) {
      sum += weight_at(shape_.before(hop));
      take_hop({.reduces = true, .number = hop, .weight = sum}, shape_.before(hop),
               shape_.before(hop + 1));
    }
    sum += weight_at(shape_.position);
    for (std::uint32_t hop = 1; shape_.gathers() && hop < shape_.size; ++hop) {
      take_hop({.number = hop, .weight = shape_.reduces() ? sum : weight_at(shape_.before(hop))},
               shape_.before(hop - 1), shape_.before(hop));
    }
  }
}

// The window of the reduce phase's link has the input and then the result.
Transfer RingSteps::transfer_in(const Hop& hop, kernels::Range range) const {
  const TensorRef& source = hop.reduces && hop.number == 1 ? buffers_.input : buffers_.result;
  return {source.index, range.begin, range.end,
          hop.reduces ? source.plan.offset - buffers_.input.plan.offset : 0};
}

void RingSteps::send(const Hop& hop, const StepSink& take) const {
  if (!shape_.reduces() && hop.number == 1)
    take(step::Copy{buffers_.result.index, buffers_.input.index, hop.sent.begin, hop.sent.end});
  take(step::Send{transfer_in(hop, hop.sent)});
}

void RingSteps::receive(const Hop& hop, const StepSink& take) const {
  Transfer transfer = transfer_in(hop, hop.received);
  transfer.tensor = buffers_.result.index;
  const Arrival due = arrival_of(hop.weight, stamp_factor_);
  hop.reduces ? take(step::Add{transfer, buffers_.input.index, due})
              : take(step::Land{transfer, due});
}

// What a rank sends in a hop is what it received in the one before. A counter for each phase says
// how far its receiving link has come.
void RingSteps::take_part(const ScheduledLink& link, std::uint64_t serial,
                          const StepSink& take) const {
  constexpr int kHopBits = 26;
  std::uint64_t mark = serial << kHopBits;
  std::array<step::Reach, kSlicesInFlight> latest_receive{};
  const auto handshake = [&](MessageKind kind) {
    link.sends ? take(step::Await{kind}) : take(step::Signal{kind});
  };
  // A payload that is only lent cannot overwrite anything. An all-reduce's sums need the receiver's
  // input, so they cannot land early, and they prove that the partial sums were read.
  const bool is_all_reduce = shape_.reduces() && shape_.gathers();
  if (!shape_.reduces()) handshake(MessageKind::Request);
  for_each_hop([&](const Hop& hop, std::size_t slice) {
    const bool own_phase = hop.reduces == (link.use == LinkUse::RingReduce);
    if (own_phase && link.sends && hop.sent.count() > 0) {
      if (hop.number > 1 || (!hop.reduces && shape_.reduces())) take(latest_receive[slice]);
      send(hop, take);
    }
    if (hop.received.count() == 0) return;
    latest_receive[slice] = {counter_of(hop.reduces ? buffers_.reduced : buffers_.gathered),
                             ++mark};
    if (!own_phase || link.sends) return;
    receive(hop, take);
    take(step::Raise{latest_receive[slice].counter, mark});
  });
  if (!is_all_reduce || link.use == LinkUse::RingGather) handshake(MessageKind::Read);
}

}  // namespace psbench::bench
