// The collectives on a ring.
//
// To reduce, a segment makes n - 1 hops that end at its owner, gaining an input at each. To gather,
// it makes n - 1 hops from its owner, and is copied at each. All-reduce does one and then the
// other. Broadcast gathers with one owner, the root, and so is a pipelined chain.
//
// A link either lends its payloads or lands them, so each phase has links of its own: one to the
// next rank, and one from the rank before.
#include <algorithm>
#include <array>

#include "psbench/bench/patterns/collectives/sliced.h"

namespace psbench::bench {
namespace {

// Slices that take each hop together, so that one is on the wire while another is being added.
constexpr std::size_t kSlicesInFlight = 4;
// In each phase a rank receives it, posts, waits and sends it.
constexpr std::uint64_t kStepsForASegment = 8;

class Ring final : public SlicedCollective {
 public:
  explicit Ring(const Workload& workload)
      : SlicedCollective(workload),
        links_(reduces_ && gathers_ ? 4 : 2),
        reducing_hops_(reduces_ ? ranks_ - 1 : 0),
        hops_(reducing_hops_ + (gathers_ ? ranks_ - 1 : 0)) {}

  [[nodiscard]] TaskPlan plan(TaskId task) const override {
    TaskPlan plan{.pipelines = workload_.streams,
                  .counters = (kCommonCounters + kCounters) * workload_.streams,
                  .steps = kStepsForASegment * segments()};
    const std::uint32_t next = (task.index + 1) % ranks_;
    const std::uint32_t previous = (task.index + ranks_ - 1) % ranks_;
    for (std::uint32_t stream = 0; stream < workload_.streams; ++stream) {
      const Seat seat = seat_of(task, stream);
      add_tensors(seat, plan);
      for (std::uint32_t link = 0; link < links_; ++link) {
        const auto [from, to] =
            link % 2 == 0 ? std::pair(seat.rank, next) : std::pair(previous, seat.rank);
        const bool gathering = gathers_ && link >= links_ - 2;
        plan.links.push_back(
            link_plan(seat, channel(seat, from, to, stream * ranks_ + from, gathering)));
      }
    }
    return plan;
  }

  [[nodiscard]] Program program(TaskId task, std::uint32_t link) const override {
    const Seat seat = seat_of(task, link / links_);
    Program program{.operation = std::move(operations_of(seat).at(link % links_))};
    if (link == seat.first_link) fill_and_verify(seat, program);
    return program;
  }

 private:
  // Each rises with the segments that its phase receives.
  enum : std::uint8_t { kReduced, kLanded, kCounters };

  [[nodiscard]] Seat seat_of(TaskId task, std::uint32_t stream) const {
    return {task.index, stream, links_ * stream, kTensors * stream,
            (kCommonCounters + kCounters) * stream};
  }

  [[nodiscard]] bool reduces(std::uint32_t hop) const { return hop < reducing_hops_; }

  [[nodiscard]] std::uint32_t sent_tensor(const Seat& seat, std::uint32_t hop) const {
    return hop == 0 && reduces_ ? input(seat) : result(seat);
  }

  // Calls visit(hop, slice, sent, received) with the segments of each of the rank's hops for each
  // slice, which is numbered among those in flight. What it receives in one hop, it sends in the
  // next, and it sends its own when it begins to gather.
  template <class Visit>
  void for_each_hop(const Seat& seat, Visit visit) const {
    const std::vector<kernels::Range>& all = slices(seat);
    for (std::size_t first = 0; first < all.size(); first += kSlicesInFlight) {
      for (std::uint32_t hop = 0; hop < hops_; ++hop) {
        const std::uint32_t sent = seat.rank + ranks_ + reducing_hops_ - hop;
        for (std::size_t i = first; i < std::min(first + kSlicesInFlight, all.size()); ++i) {
          visit(hop, i - first, segment_of(all[i], sent % ranks_),
                segment_of(all[i], (sent - 1) % ranks_));
        }
      }
    }
  }

  // Of each link: out and in, for each phase.
  [[nodiscard]] std::vector<Steps> operations_of(const Seat& seat) const {
    std::vector<Steps> steps(links_);
    Steps& last_out = steps[links_ - 2];
    Steps& last_in = steps[links_ - 1];
    steps[0] = opening(seat, input(seat));
    steps[1] = {step::Wait{seat.begun()}};
    // What a rank passes on must not be overwritten until the next has read it. A sum cannot come
    // before that, since it needs this rank's new input; a mere copy has to be asked for.
    if (!reduces_ && ranks_ > 2) {
      last_in.emplace_back(step::Signal{MessageKind::Request});
      last_out.emplace_back(step::Await{MessageKind::Request});
    }

    const step::Wait own_segments = add_hops(seat, steps);
    last_in.emplace_back(own_segments);
    spot_check(seat, last_in);
    last_in.insert(last_in.end(), {step::Signal{MessageKind::Read}, done(seat)});
    last_out.insert(last_out.end(), {step::Await{MessageKind::Read}, done(seat)});
    close(seat, 2, steps[0]);
    return steps;
  }

  [[nodiscard]] step::Wait wait_for_segments(const Seat& seat, std::uint32_t which) const {
    step::Wait wait{seat.counter(which), 0, 0};
    for_each_hop(seat, [&](std::uint32_t hop, std::size_t, auto, kernels::Range received) {
      if (received.count() > 0 && reduces(hop) == (which == kReduced)) ++wait.posts_in_a_round;
    });
    return wait;
  }

  // A partial sum has the inputs of the ranks that it has passed. A gathered segment comes from the
  // owner that is as many ranks back as it has made hops.
  [[nodiscard]] Step receive(const Seat& seat, std::uint32_t hop, const Transfer& transfer) const {
    const std::uint32_t hops = 1 + (reduces(hop) ? hop : hop - reducing_hops_);
    const std::uint32_t first = (seat.rank + ranks_ - hops) % ranks_;
    if (reduces(hop)) return step::Add{transfer, input(seat), {sum_of(first, hops)}};
    return step::Land{transfer, {result_from(first)}};
  }

  // Returns the wait for the rank's own segments, which it has added up or copied.
  step::Wait add_hops(const Seat& seat, std::vector<Steps>& steps) const {
    step::Wait reduced = wait_for_segments(seat, kReduced);
    step::Wait landed = wait_for_segments(seat, kLanded);

    std::array<step::Wait, kSlicesInFlight> arrival;  // Of each slice's latest segment.
    for_each_hop(seat, [&](std::uint32_t hop, std::size_t slice, kernels::Range sent,
                           kernels::Range received) {
      // The first hop sends the input, and later ones a partial sum, which the result holds.
      const std::uint64_t source = hop > 0 && reduces(hop) ? result_offset(seat) : 0;
      Steps& out = steps[reduces(hop) ? 0 : links_ - 2];
      Steps& in = steps[reduces(hop) ? 1 : links_ - 1];
      if (sent.count() > 0) {
        if (hop > 0) out.emplace_back(arrival.at(slice));
        if (hop == 0 && !reduces_) {
          out.insert(out.end(), {step::Copy{result(seat), input(seat), sent.begin, sent.end},
                                 step::Post{reduced.counter}});
          reduced.count = ++reduced.posts_in_a_round;
        }
        out.emplace_back(step::Send{{sent_tensor(seat, hop), sent.begin, sent.end, source}});
      }
      if (received.count() == 0) return;
      const Transfer transfer{result(seat), received.begin, received.end, source};
      in.push_back(receive(seat, hop, transfer));
      step::Wait& progress = reduces(hop) ? reduced : landed;
      in.emplace_back(step::Post{progress.counter});
      ++progress.count;
      arrival.at(slice) = progress;
    });
    return reduced;
  }

  std::uint32_t links_;  // Of each stream.
  std::uint32_t reducing_hops_;
  std::uint32_t hops_;
};

}  // namespace

std::unique_ptr<Pattern> make_ring(const Workload& workload) {
  return std::make_unique<Ring>(workload);
}

}  // namespace psbench::bench
