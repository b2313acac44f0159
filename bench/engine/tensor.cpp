#include "psbench/bench/engine/tensor.h"

namespace psbench::bench {
namespace {

constexpr std::size_t kTileLocks = 256;

}  // namespace

Tensor::Tensor(const TensorPlan& plan, const transport::Region& buffer, kernels::Kernels& kernels,
               Verification verification)
    : plan_(plan),
      data_(buffer.bytes().data() + plan.offset),
      stamps_{.chunk = std::max<std::uint64_t>(plan.shard.chunk, 1),
              .owners = plan.stamps,
              .paged = verification == Verification::All},
      kernels_(kernels),
      tile_(kernels.tile_words()),
      locks_(plan.many_adders ? kTileLocks : 0) {}

void Tensor::fill(std::uint64_t round, const kernels::TestValues& test_data, const step::Fill& fill,
                  transport::Waiter& progress) {
  test_data_ = test_data;
  test_data_.origin += shard().origin;
  filled_ = fill.contents;
  filled_in_round_ = round;
  const kernels::Expectation due = expectation(filled_, fill.owner);
  for (std::uint32_t copy = 0; copy < plan_.copies; ++copy) {
    const auto set_values = [&](kernels::Range words, std::uint64_t first_value) {
      kernels::TestValues values = due.values;
      values.origin += first_value - words.begin;
      for_each_tile(words.begin, words.end, progress, [&](std::uint64_t begin, std::uint64_t end) {
        kernels_.fill(at(copy), begin, end, values);
      });
    };
    const std::uint64_t shift = plan_.holds_outgoing_pages ? shard().page_shift() : 0;
    set_values({0, shift}, shard().words - shift);
    set_values({shift, shard().words}, 0);
    const auto set_stamps = [&](const kernels::Runs& runs, std::uint64_t /*pass*/) {
      if (stamps_.owners > 1)
        kernels_.stamp(at(copy), runs, stamps_, {0, stamps_.owners}, due.others.low);
      kernels_.stamp(at(copy), runs, stamps_, {fill.owner, fill.owner + 1}, due.own.low);
    };
    if (shard().scatter) {
      set_stamps(blocks({.count = shard().scatter.blocks()}), 0);
    } else {
      for_each_moved(0, nullptr, set_stamps);
    }
  }
  kernels_.finish();
}

void Tensor::stamp(std::uint64_t round, const step::Stamp& stamp) {
  for_each_moved(round, nullptr, [&](const kernels::Runs& runs, std::uint64_t pass) {
    kernels_.stamp(at(round), runs, stamps_, {stamp.owner, stamp.owner + 1},
                   kernels::encode(test_data_.dtype, stamp.contents(pass).own_stamp));
  });
  kernels_.finish();
}

void Tensor::stamp(const step::StampPart& stamp) {
  const Scatter& pages = shard().scatter;
  const kernels::Runs runs =
      stamp.pages > 0 ? kernels::Runs{pages.column({.count = stamp.pages}, shard().page_shift()),
                                      pages.block_words()}
                      : kernels::Runs::one(stamp.begin, stamp.end);
  kernels_.stamp(at(0), runs, stamps_, {0, 1}, kernels::encode(test_data_.dtype, stamp.stamp));
  kernels_.finish();
}

void Tensor::unstamp(std::uint64_t word) {
  kernels_.fill(at(0), word, word + 1, expectation(filled_, 0).values);
}

void Tensor::copy(std::uint64_t round, const Tensor& source, kernels::Range range) {
  kernels_.copy(at(round, range.begin), source.at(round, range.begin), range.end - range.begin);
}

transport::Clock::duration Tensor::lock_tile(std::uint64_t word, std::unique_lock<std::mutex>& lock,
                                             const transport::CycleClock& clock) {
  lock = std::unique_lock(locks_[word / tile_ % locks_.size()].mutex, std::try_to_lock);
  if (lock) return {};
  const auto since = clock.now();
  lock.lock();
  return clock.now() - since;
}

kernels::Expectation Tensor::expectation(const Contents& contents, std::uint32_t owner) const {
  const auto bits = [this](std::uint32_t number) {
    return kernels::encode(test_data_.dtype, number);
  };
  kernels::Expectation expected{.values = test_data_,
                                .stamps = stamps_,
                                .owner = owner,
                                .own = {bits(contents.own_stamp), bits(contents.own_stamp)},
                                .others = {bits(contents.others_low), bits(contents.others_high)}};
  expected.values.weight = contents.weight;
  if (contents.others == OtherStamps::Unknown) expected.others = kernels::kAnyBits;
  if (contents.others == OtherStamps::Changing) expected.others = any_stamp(test_data_.dtype);
  return expected;
}

}  // namespace psbench::bench
