#include "psbench/bench/workload/contents.h"

#include <algorithm>
#include <bit>

namespace psbench::bench {
namespace {

// The numbers 8 to 31 differ in one byte only, as int32 and as float32. So a stamp that changes
// while a transport copies it cannot tear.
constexpr std::uint32_t kBlankStamp = 8;
constexpr std::uint32_t kLastStamp = 31;
constexpr std::uint64_t kStampCycle = kLastStamp - kBlankStamp;

constexpr std::uint32_t kWorkerWeights = 8;
constexpr std::uint32_t kParamsWeight = kWorkerWeights + 1;
constexpr int kFloatBits = 24;

std::uint32_t wrap(std::uint64_t sum) { return static_cast<std::uint32_t>(sum); }

std::uint32_t weight_of(std::uint32_t worker) { return 1 + worker % kWorkerWeights; }

std::uint64_t sum_of_weights(std::uint32_t workers) {
  std::uint64_t sum = 0;
  for (std::uint32_t worker = 0; worker < workers; ++worker) sum += weight_of(worker);
  return sum;
}

std::uint32_t blank_plus_stamps(std::uint64_t rounds) {
  const auto sum_of_first = [](std::uint64_t n) { return n * kBlankStamp + n * (n + 1) / 2; };
  return wrap(kBlankStamp + rounds / kStampCycle * sum_of_first(kStampCycle) +
              sum_of_first(rounds % kStampCycle));
}

std::uint64_t weight_added_each_round(const Workload& workload) {
  if (workload.op == Op::Assign) return 0;
  return workload.pushes() ? sum_of_weights(workload.workers) : kParamsWeight;
}

Contents stamped_alike(std::uint32_t weight, std::uint32_t stamp) {
  return {.weight = weight, .own_stamp = stamp, .others_low = stamp, .others_high = stamp};
}

}  // namespace

Expected::Expected(const Workload& workload, std::uint32_t worker)
    : workload_(workload),
      weight_(weight_of(worker)),
      all_weights_(sum_of_weights(workload.workers)) {}

std::uint32_t Expected::stamp(std::uint64_t round) {
  return wrap(kBlankStamp + 1 + round % kStampCycle);
}

Contents Expected::first_params() { return stamped_alike(kParamsWeight, kBlankStamp); }

// Zero in the others' stamps leaves each of the server's stamps to one worker.
Contents Expected::first_update() const { return {.weight = weight_, .own_stamp = kBlankStamp}; }

Contents Expected::update_sent_in(std::uint64_t round) const {
  return {.weight = weight_, .own_stamp = stamp(round)};
}

Contents Expected::params_after_adding(std::uint64_t rounds) const {
  return stamped_alike(wrap(kParamsWeight + rounds * all_weights_), blank_plus_stamps(rounds));
}

Contents Expected::last_params() const {
  const std::uint64_t rounds = workload_.rounds();
  if (!workload_.pushes()) return stamped_alike(kParamsWeight, stamp(rounds - 1));
  return workload_.op == Op::Add ? params_after_adding(rounds) : update_sent_in(rounds - 1);
}

Contents Expected::last_update() const {
  const std::uint64_t rounds = workload_.rounds();
  if (workload_.pushes()) return update_sent_in(rounds - 1);
  if (workload_.op == Op::Assign) return read_in(rounds - 1);
  return {wrap(weight_ + rounds * kParamsWeight), blank_plus_stamps(rounds),
          wrap(rounds * kBlankStamp), wrap(rounds * kLastStamp)};
}

Contents Expected::read_in(std::uint64_t round) const {
  if (!workload_.pushes()) return {kParamsWeight, stamp(round), kBlankStamp, kLastStamp};
  if (workload_.op == Op::Add) return params_after_adding(round);
  // What gets overwritten is reset after the warm-up.
  return round == 0 || round == workload_.warmup() ? first_params() : update_sent_in(round - 1);
}

std::uint64_t max_rounds(const Workload& workload) {
  // The range of a sum of others' stamps must not span all of int32.
  if (workload.dtype == kernels::DType::Int32 || workload.op == Op::Assign) {
    return (1ULL << 32) / kLastStamp;
  }
  // The narrowest pattern has two bits.
  const std::uint64_t growth =
      std::max<std::uint64_t>(4 * weight_added_each_round(workload), kLastStamp);
  return ((1ULL << kFloatBits) - 4 * (kParamsWeight + 1ULL)) / growth;
}

std::uint32_t pattern_shift(const Workload& workload) {
  if (workload.dtype == kernels::DType::Int32) return 0;
  const std::uint64_t heaviest =
      kParamsWeight + workload.rounds() * weight_added_each_round(workload);
  return 32 - kFloatBits + static_cast<std::uint32_t>(std::bit_width(heaviest));
}

}  // namespace psbench::bench
