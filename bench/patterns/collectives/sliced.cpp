#include "psbench/bench/patterns/collectives/sliced.h"

#include <algorithm>

namespace psbench::bench {
namespace {

// Smaller chunks travel several to a segment, which keeps the programs short.
constexpr std::uint64_t kLeastSegment = (256 << 10) / kernels::kWordBytes;

}  // namespace

SlicedCollective::SlicedCollective(const Workload& workload) : Collective(workload) {
  for (std::uint32_t stream = 0; stream < workload.streams; ++stream)
    cut_into_slices(workload.stripe(0, stream));
  for (Shard& stripe : stripes_) stripe.bucket_ends = bucket_ends_;
}

kernels::Range SlicedCollective::segment_of(kernels::Range slice, std::uint32_t owner) const {
  if (owner >= owners_) return {};
  return {slice.begin + start_of_part(slice.count(), owners_, owner),
          slice.begin + start_of_part(slice.count(), owners_, owner + 1)};
}

void SlicedCollective::cut_into_slices(Shard stripe) {
  const std::uint64_t chunk = stripe.chunk;
  const std::uint64_t full_slice = owners_ * ((kLeastSegment + chunk - 1) / chunk * chunk);
  std::vector<kernels::Range>& slices = slices_.emplace_back();
  stripe.for_each_bucket([&](std::uint64_t begin, std::uint64_t end) {
    for (; begin < end; begin += full_slice)
      slices.push_back({begin, std::min(begin + full_slice, end)});
  });
  std::uint64_t largest = 0;
  for (const kernels::Range slice : slices)
    largest = std::max(largest, segment_of(slice, 0).count());
  stripe.chunk = std::min(chunk, largest);

  // Chunks begin anew with each segment. To the stamps that matters only after a short one.
  for (const kernels::Range slice : slices) {
    for (std::uint32_t owner = 0; owner < owners_; ++owner) {
      const kernels::Range segment = segment_of(slice, owner);
      if (segment.count() == 0) break;
      ++segments_;
      if (segment.count() % stripe.chunk != 0 || segment.end == stripe.words)
        bucket_ends_.push_back(stripe.offset + segment.end);
    }
  }
  stripes_.push_back(stripe);
}

void SlicedCollective::add_tensors(const Seat& seat, TaskPlan& plan) const {
  TensorPlan tensor = plan.tensors.emplace_back(input_tensor(seat, stripes_[seat.stream]));
  tensor.name = "result";
  tensor.offset = result_offset(seat);
  plan.tensors.push_back(tensor);
}

Collective::Channel SlicedCollective::channel(const Seat& seat, std::uint32_t from,
                                              std::uint32_t to, std::uint64_t id,
                                              bool gathering) const {
  const Shard& stripe = stripes_[seat.stream];
  const std::uint64_t start = gathering ? result_offset(seat) : 0;
  return {.from = from,
          .to = to,
          .id = 2 * id + (gathering && reduces_ ? 1 : 0),
          .purpose = gathering ? "all-gather" : "reduce-scatter",
          .window = {seat.stream, start, result_offset(seat) + stripe.bytes() - start},
          .lands = gathering,
          .chunk = stripe.chunk};
}

template <class Visit>
void SlicedCollective::for_each_result(const Seat& seat, Visit visit) const {
  if (gathers_ && (reduces_ || owners_ == 1)) return visit(result_from(0), std::nullopt);
  for (std::uint32_t owner = 0; owner < owners_; ++owner) {
    if (!gathers_ && owner != seat.rank) continue;
    Parts owned;
    for (const kernels::Range slice : slices(seat)) {
      if (const kernels::Range segment = segment_of(slice, owner); segment.count() > 0)
        owned.push_back(segment);
    }
    visit(result_from(owner), std::move(owned));
  }
}

void SlicedCollective::spot_check(const Seat& seat, Steps& steps) const {
  for_each_result(seat, [&](ContentsByRound contents, std::optional<Parts> parts) {
    steps.emplace_back(step::SpotCheck{
        .tensor = result(seat), .contents = std::move(contents), .parts = std::move(parts)});
  });
}

void SlicedCollective::fill_and_verify(const Seat& seat, Program& program) const {
  program.refill = {step::Fill{.tensor = result(seat)}};
  program.fill = {step::Fill{input(seat), 0, first_input(seat.rank)}, program.refill.front()};
  for_each_result(seat, [&](ContentsByRound contents, std::optional<Parts> parts) {
    program.verify.emplace_back(step::Verify{
        .tensor = result(seat), .contents = std::move(contents), .parts = std::move(parts)});
  });
  program.verify.emplace_back(step::Verify{input(seat), 0, input_of(seat.rank)});
}

}  // namespace psbench::bench
