#include "psbench/bench/patterns/parameter_server/expected.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

using kernels::DType;

// bfloat16's sums begin as far below zero as they will rise above it. They are odd, and so never 0.
constexpr std::uint32_t kBFloat16Addend = 2;

std::uint32_t wrap(std::uint64_t sum) { return static_cast<std::uint32_t>(sum); }

std::uint64_t stamps_before(std::uint64_t round) {
  static constexpr auto kSumsOfFirst = [] {
    std::array<std::uint64_t, kStampCycle + 1> sums{};
    for (std::uint32_t n = 0; n < kStampCycle; ++n) sums[n + 1] = sums[n] + stamp_in(n);
    return sums;
  }();
  return round / kStampCycle * kSumsOfFirst.back() + kSumsOfFirst[round % kStampCycle];
}

// The number of rounds is odd, but a block may move an even number of times. Its sum must not then
// return to its first value, or a fault in every move would cancel out.
std::uint64_t bfloat16_rises(bool sparse) { return sparse ? 2 : 1; }

Swing swing_of(DType dtype, std::uint64_t growth, bool sparse) {
  // More rises would leave the test values fewer bits. They always keep at least two.
  constexpr std::uint64_t kMostFloat32Rises = 4096;
  if (dtype == DType::Int32) return {};
  if (dtype == DType::BFloat16) return {bfloat16_rises(sparse)};
  return {std::min(kMostFloat32Rises, (kLargestInFloat32 / 4 - kParamsWeight) / growth)};
}

Contents stamped_alike(std::uint32_t weight, std::uint32_t stamp) {
  return {.weight = weight, .own_stamp = stamp, .others_low = stamp, .others_high = stamp};
}

}  // namespace

Expected::Expected(const Workload& workload, bool pushes, bool reads, std::uint32_t worker,
                   bool sparse)
    : workload_(workload),
      pushes_(pushes),
      reads_(reads),
      sparse_(sparse),
      weight_(weight_of(worker)),
      growth_(pushes_ ? sum_of_weights(workload.workers) : kParamsWeight) {
  swing_ = swing_of(workload.dtype, growth_, sparse);
  if (workload.dtype != DType::BFloat16) return;
  const std::uint64_t adders = pushes_ && workload.op == Op::Add ? workload.workers : 1;
  const std::uint32_t first_sum = 0 - wrap(adders * swing_.rises | 1U);
  params_weight_ = pushes_ ? first_sum : kBFloat16Addend;
  weight_ = pushes_ ? kBFloat16Addend : first_sum;
  growth_ = adders * kBFloat16Addend;
}

std::uint64_t Expected::heaviest() const {
  if (workload_.dtype == DType::BFloat16) return growth_ / kBFloat16Addend * swing_.rises | 1U;
  if (workload_.op == Op::Assign) return kParamsWeight;
  return kParamsWeight + std::min(workload_.rounds(), swing_.rises) * growth_;
}

// Once the sum alternates, two cycles of stamps bring it back to the same value.
std::uint32_t Expected::summed_stamps(std::uint64_t rounds) const {
  const std::uint64_t rising = std::min(rounds, swing_.rises);
  std::uint64_t sum = kBlankStamp + stamps_before(rising);
  for (std::uint64_t next = 0; next < (rounds - rising) % (2ULL * kStampCycle); ++next)
    sum = next % 2 == 0 ? sum - stamp_in(rising + next) : sum + stamp_in(rising + next);
  return wrap(sum);
}

Contents Expected::first_params() const { return stamped_alike(params_weight_, kBlankStamp); }

// A worker puts zero in the other workers' stamps, so only one worker changes each of the server's.
Contents Expected::first_update() const { return {.weight = weight_, .own_stamp = kBlankStamp}; }

Contents Expected::update_sent_in(std::uint64_t round) const {
  return {.weight = weight_, .own_stamp = stamp_in(round)};
}

Contents Expected::params_after_adding(std::uint64_t rounds) const {
  return stamped_alike(wrap(params_weight_ + swing_.net_after(rounds) * growth_),
                       summed_stamps(rounds));
}

Contents Expected::params_after(std::uint64_t round) const {
  if (!pushes_) return stamped_alike(params_weight_, stamp_in(round));
  return workload_.op == Op::Add ? params_after_adding(round + 1) : update_sent_in(round);
}

Contents Expected::own_params_after(std::uint64_t round) const {
  Contents due = params_after(round);
  due.others = OtherStamps::Unknown;
  return due;
}

std::uint32_t Expected::weight_after(const std::vector<std::uint64_t>& rounds_by_worker) const {
  std::uint64_t weight = params_weight_;
  for (std::uint32_t worker = 0; pushes_ && worker < rounds_by_worker.size(); ++worker) {
    weight += swing_.net_after(rounds_by_worker[worker]) *
              (workload_.dtype == DType::BFloat16 ? kBFloat16Addend : weight_of(worker));
  }
  return wrap(weight);
}

Contents Expected::update_after(std::uint64_t round) const {
  if (pushes_) return update_sent_in(round);
  if (workload_.op == Op::Assign) return read_in(round);
  const std::uint64_t rounds = round + 1;
  const bool has_range = rounds <= std::min<std::uint64_t>(swing_.rises, INT32_MAX / kLastStamp);
  return {wrap(weight_ + swing_.net_after(rounds) * growth_), summed_stamps(rounds),
          wrap(rounds * kBlankStamp), wrap(rounds * kLastStamp),
          has_range ? OtherStamps::InRange : OtherStamps::Unknown};
}

Contents Expected::read_in(std::uint64_t round) const {
  if (!pushes_)
    return {
        .weight = params_weight_, .own_stamp = stamp_in(round), .others = OtherStamps::Changing};
  if (workload_.op == Op::Add) return params_after_adding(round);
  const bool fresh = round == 0 || (refills_params() && round == workload_.warmup());
  return fresh ? first_params() : update_sent_in(round - 1);
}

void check_exactness(const Workload& workload, bool pushes) {
  const bool sparse = !workload.sparse.empty();
  if (workload.dtype != DType::BFloat16 ||
      Expected(workload, pushes, !pushes, 0, sparse).heaviest() <= kLargestInBFloat16)
    return;
  throw UsageError(fmt::format(
      "bfloat16 sums{} stay exact for at most {} workers; lower --workers, or use --dtype float32",
      sparse ? " of sparse tensors" : "", (kLargestInBFloat16 - 1) / bfloat16_rises(sparse)));
}

}  // namespace psbench::bench
