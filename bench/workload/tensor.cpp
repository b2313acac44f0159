#include "psbench/bench/workload/tensor.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/bench/error.h"

namespace psbench::bench {
namespace {

using kernels::kElementBytes;

constexpr std::size_t kBlockLocks = 256;

// Cuts elements [begin, end) at multiples of the block size.
template <class Visit>
void for_each_block(std::uint64_t begin, std::uint64_t end, std::uint64_t block,
                    transport::Waiter& progress, Visit visit) {
  while (begin < end) {
    const std::uint64_t stop = std::min(end, (begin / block + 1) * block);
    if (progress.cancelled()) throw transport::Cancelled();
    visit(begin, stop);
    progress.note_progress();
    begin = stop;
  }
}

}  // namespace

Tensor::Tensor(const char* name, const Workload& workload, const Shard& shard,
               std::unique_ptr<transport::Region> region, kernels::Kernels& kernels,
               bool many_adders)
    : name_(name),
      workload_(workload),
      shard_(shard),
      pattern_{.dtype = workload.dtype},
      stamps_{.stride = std::max<std::uint64_t>(shard.chunk, workload.workers),
              .width = workload.workers},
      region_(std::move(region)),
      kernels_(kernels),
      locks_(many_adders ? kBlockLocks : 0) {}

kernels::Pattern Tensor::pattern(const Contents& contents) const {
  kernels::Pattern weighted = pattern_;
  weighted.weight = contents.weight;
  return weighted;
}

kernels::Range Tensor::stamps_of(std::uint32_t worker, std::uint64_t begin,
                                 std::uint64_t end) const {
  return {.begin = begin + worker, .end = end, .stride = stamps_.stride};
}

void Tensor::reset(const Contents& contents, std::uint32_t worker, transport::Waiter& progress) {
  pattern_.shift = pattern_shift(workload_);
  pattern_.origin = shard_.origin + workload_.lap;
  for_each_block(0, shard_.elements, kernels_.block_elements(), progress,
                 [&](std::uint64_t begin, std::uint64_t end) {
                   kernels_.fill(data(), begin, end, pattern(contents));
                 });
  for (std::uint32_t owner = 0; owner < stamps_.width; ++owner) {
    stamp(owner, owner == worker ? contents.own_stamp : contents.others_low);
  }
}

void Tensor::stamp(std::uint32_t worker, std::uint32_t number) {
  shard_.for_each_batch([&](std::uint64_t begin, std::uint64_t end) {
    kernels_.stamp(data(), stamps_of(worker, begin, end), kernels::encode(pattern_.dtype, number));
  });
  kernels_.finish();
}

transport::Clock::duration Tensor::add(std::uint64_t offset, std::span<const std::byte> addend,
                                       transport::Waiter& progress) {
  transport::Clock::duration held_up{};
  const std::uint64_t first = offset / kElementBytes;
  const std::uint64_t block = kernels_.block_elements();
  for_each_block(first, first + addend.size() / kElementBytes, block, progress,
                 [&](std::uint64_t begin, std::uint64_t end) {
                   std::unique_lock<std::mutex> lock;
                   if (!locks_.empty()) {
                     lock = std::unique_lock(locks_[begin / block % locks_.size()].mutex,
                                             std::try_to_lock);
                     if (!lock) {
                       const auto since = transport::Clock::now();
                       lock.lock();
                       held_up += transport::Clock::now() - since;
                     }
                   }
                   kernels_.add(pattern_.dtype, data() + begin * kElementBytes,
                                addend.data() + (begin - first) * kElementBytes, end - begin);
                   if (lock) kernels_.finish();
                 });
  return held_up;
}

void Tensor::check_stamps(std::uint32_t worker, std::uint32_t number) const {
  check_stamps(worker, number, number);
}

void Tensor::check_stamps(std::uint32_t worker, std::uint32_t low, std::uint32_t high) const {
  const kernels::Bounds bounds{kernels::encode(pattern_.dtype, low),
                               kernels::encode(pattern_.dtype, high)};
  shard_.for_each_batch([&](std::uint64_t begin, std::uint64_t end) {
    if (const auto wrong = kernels_.check_stamps(data(), stamps_of(worker, begin, end), bounds))
      fail(*wrong, bounds);
  });
}

void Tensor::verify(const Contents& contents, std::uint32_t worker,
                    transport::Waiter& progress) const {
  for (std::uint32_t owner = 0; owner < stamps_.width; ++owner) {
    if (owner == worker) {
      check_stamps(owner, contents.own_stamp);
    } else {
      check_stamps(owner, contents.others_low, contents.others_high);
    }
  }
  shard_.for_each_batch([&](std::uint64_t first, std::uint64_t last) {
    for_each_block(0, last - first, kernels_.block_elements(), progress,
                   [&](std::uint64_t begin, std::uint64_t end) {
                     check_pattern(contents, first, {begin, end});
                   });
  });
}

void Tensor::spot_check(const Contents& contents, std::uint32_t worker) const {
  check_stamps(worker, contents.own_stamp);
  shard_.for_each_batch([&](std::uint64_t begin, std::uint64_t end) {
    check_pattern(contents, begin, {stamps_.width, end - begin, stamps_.stride});
  });
}

void Tensor::check_pattern(const Contents& contents, std::uint64_t batch,
                           kernels::Range range) const {
  kernels::Pattern due = pattern(contents);
  due.origin += batch;
  if (const auto wrong = kernels_.check(data() + batch * kElementBytes, range, due, stamps_)) {
    const std::uint32_t bits = kernels::element_bits(due, wrong->index);
    fail({batch + wrong->index, wrong->found_bits}, {bits, bits});
  }
}

void Tensor::fail(kernels::Mismatch mismatch, kernels::Bounds expected) const {
  std::uint64_t chunk = 0;
  shard_.for_each_batch([&](std::uint64_t begin, std::uint64_t end) {
    if (mismatch.index >= end) {
      chunk += kernels::Range{begin, end, shard_.chunk}.count();
    } else if (mismatch.index >= begin) {
      chunk += (mismatch.index - begin) / shard_.chunk;
    }
  });
  throw VerificationError(fmt::format(
      "verification failed in shard {} at offset {} (element {}, chunk {}{}) of the {}: found "
      "{:#010x}, expected {:#010x}{}",
      shard_.index, (shard_.offset + mismatch.index) * kElementBytes,
      shard_.offset + mismatch.index, chunk, workload_.streams > 1 ? " of its stream" : "", name_,
      mismatch.found_bits, expected.low,
      expected.high == expected.low ? "" : fmt::format(" to {:#010x}", expected.high)));
}

}  // namespace psbench::bench
