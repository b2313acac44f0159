#include "psbench/bench/engine/tensor.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

using kernels::kWordBytes;

constexpr std::size_t kTileLocks = 256;

// Cuts words [begin, end) at multiples of the tile size.
template <class Visit>
void for_each_tile(std::uint64_t begin, std::uint64_t end, std::uint64_t tile,
                   transport::Waiter& progress, Visit visit) {
  while (begin < end) {
    const std::uint64_t stop = std::min(end, (begin / tile + 1) * tile);
    if (progress.cancelled()) throw transport::Cancelled();
    visit(begin, stop);
    progress.note_progress();
    begin = stop;
  }
}

}  // namespace

Tensor::Tensor(const TensorPlan& plan, const transport::Region& buffer, kernels::Kernels& kernels)
    : plan_(plan),
      data_(buffer.bytes().data() + plan.offset),
      stamps_{.stride = std::max<std::uint64_t>(plan.shard.chunk, plan.stamps),
              .width = plan.stamps},
      kernels_(kernels),
      locks_(plan.many_adders ? kTileLocks : 0) {}

kernels::TestValues Tensor::values(const Contents& contents) const {
  kernels::TestValues weighted = unit_;
  weighted.weight = contents.weight;
  return weighted;
}

template <class Visit>
void Tensor::for_each_stretch(std::uint64_t round, const std::optional<Parts>& parts,
                              Visit visit) const {
  if (shard().scatter) {
    shard().scatter.for_each_run(round, [&](const Scatter::Run& run) {
      visit(Stretch{.data = data(round), .run = run}, run.pass);
    });
  } else if (parts) {
    for (const kernels::Range& part : *parts) visit(Stretch{data(round), part}, round);
  } else {
    visit(Stretch{data(round), {0, shard().words}}, round);
  }
}

template <class Visit>
void Tensor::for_each_column(const Stretch& stretch, std::uint64_t offset, Visit visit) const {
  if (const Scatter& scatter = shard().scatter) {
    for (; offset < scatter.block_words(); offset += stamps_.stride)
      visit(scatter.column(stretch.run, offset));
    return;
  }
  shard().for_each_bucket(stretch.range.begin, stretch.range.end,
                          [&](std::uint64_t begin, std::uint64_t end) {
                            visit(kernels::Range{begin + offset, end, stamps_.stride});
                          });
}

void Tensor::fill(std::uint64_t round, const kernels::TestValues& unit, const step::Fill& fill,
                  transport::Waiter& progress) {
  unit_ = unit;
  unit_.origin += shard().origin;
  filled_ = fill.contents;
  filled_in_round_ = round;
  for (std::uint32_t copy = 0; copy < plan_.copies; ++copy) {
    for_each_tile(0, shard().words, kernels_.tile_words(), progress,
                  [&](std::uint64_t begin, std::uint64_t end) {
                    kernels_.fill(data(copy), begin, end, values(filled_));
                  });
    const Stretch whole{data(copy), {0, shard().words}, {.count = shard().scatter.blocks()}};
    for (std::uint32_t each = 0; each < stamps_.width; ++each)
      set_stamps(whole, each, each == fill.owner ? filled_.own_stamp : filled_.others_low);
  }
  kernels_.finish();
}

void Tensor::stamp(std::uint64_t round, std::uint32_t owner) {
  for_each_stretch(round, std::nullopt, [&](const Stretch& stretch, std::uint64_t pass) {
    set_stamps(stretch, owner,
               plan_.summed_stamps ? summed_stamp_in(unit_.dtype, pass) : stamp_in(pass));
  });
  kernels_.finish();
}

void Tensor::set_stamps(const Stretch& stretch, std::uint32_t owner, std::uint32_t number) {
  for_each_column(stretch, owner, [&](kernels::Range stamps) {
    kernels_.stamp(stretch.data, stamps, kernels::encode(unit_.dtype, number));
  });
}

void Tensor::copy(std::uint64_t round, const Tensor& source, kernels::Range range) {
  const std::uint64_t offset = range.begin * kWordBytes;
  kernels_.copy(data(round) + offset, source.data(round) + offset, range.end - range.begin);
}

transport::Clock::duration Tensor::add(std::uint64_t round, std::uint64_t first,
                                       const Tensor& augend, std::span<const std::byte> addend,
                                       kernels::Sign sign, transport::Waiter& progress) {
  transport::Clock::duration held_up{};
  const std::uint64_t tile = kernels_.tile_words();
  const auto add_tile = [&](std::uint64_t begin, std::uint64_t end) {
    std::unique_lock<std::mutex> lock;
    if (!locks_.empty()) {
      lock = std::unique_lock(locks_[begin / tile % locks_.size()].mutex, std::try_to_lock);
      if (!lock) {
        const auto since = transport::Clock::now();
        lock.lock();
        held_up += transport::Clock::now() - since;
      }
    }
    kernels_.add_into(unit_.dtype, data(round) + begin * kWordBytes,
                      augend.data(round) + begin * kWordBytes,
                      addend.data() + (begin - first) * kWordBytes, end - begin, sign);
    if (lock) kernels_.finish();
  };
  for_each_tile(first, first + addend.size() / kWordBytes, tile, progress, add_tile);
  return held_up;
}

void Tensor::check_stamps(const Stretch& stretch, std::uint32_t owner,
                          kernels::Bounds numbers) const {
  const kernels::Bounds bounds{kernels::encode(unit_.dtype, numbers.low),
                               kernels::encode(unit_.dtype, numbers.high)};
  for_each_column(stretch, owner, [&](kernels::Range stamps) {
    if (const auto wrong = kernels_.check_stamps(stretch.data, stamps, bounds))
      fail(*wrong, bounds);
  });
}

void Tensor::verify(StepRange timed, const step::Verify& check, transport::Waiter& progress) const {
  const std::uint64_t end = timed.first + timed.count + (check.closing_round ? 1 : 0);
  if (shard().scatter) return verify_blocks(end, check, progress);
  const std::uint64_t used = std::min<std::uint64_t>(plan_.copies, timed.count);
  for (std::uint64_t round = end - used; round < end; ++round) {
    for_each_stretch(round, check.parts, [&](const Stretch& stretch, std::uint64_t) {
      verify_stretch(stretch, check.contents(round), check.owner, progress);
    });
  }
}

void Tensor::verify_blocks(std::uint64_t rounds, const step::Verify& check,
                           transport::Waiter& progress) const {
  constexpr std::uint64_t kUnchanged = UINT64_MAX;
  constexpr std::uint64_t kUnknown = UINT64_MAX - 1;
  const Scatter& scatter = shard().scatter;
  const auto pass_at = [&](std::uint64_t position) {
    const auto move = scatter.latest_move(rounds, position);
    if (!move || move->round < filled_in_round_) return kUnchanged;
    return check.closing_round && move->round + 1 < rounds ? kUnknown : move->pass;
  };
  const std::uint64_t longest = kernels_.tile_words() / scatter.block_words();
  for (Scatter::Run run{scatter.pass_after(rounds)}; run.position < scatter.blocks();
       run.position += run.count) {
    const std::uint64_t pass = pass_at(run.position);
    run.count = 1;
    while (run.count < longest && run.position + run.count < scatter.blocks() &&
           pass_at(run.position + run.count) == pass)
      ++run.count;
    if (pass == kUnknown) continue;
    verify_stretch({.data = data_, .run = run}, pass == kUnchanged ? filled_ : check.contents(pass),
                   check.owner, progress);
  }
}

void Tensor::verify_stretch(const Stretch& stretch, const Contents& contents, std::uint32_t owner,
                            transport::Waiter& progress) const {
  for (std::uint32_t each = 0; each < stamps_.width; ++each) {
    if (each == owner) check_stamps(stretch, each, {contents.own_stamp, contents.own_stamp});
    if (each != owner && contents.others_known)
      check_stamps(stretch, each, {contents.others_low, contents.others_high});
  }
  if (const Scatter& scatter = shard().scatter) {
    for_each_tile(0, scatter.block_words(), stamps_.stride, progress,
                  [&](std::uint64_t begin, std::uint64_t end) {
                    if (begin + stamps_.width >= end) return;
                    kernels::Range bodies = scatter.column(stretch.run, begin + stamps_.width);
                    bodies.width = end - begin - stamps_.width;
                    check_values(stretch, contents, bodies);
                  });
    return;
  }
  shard().for_each_bucket(
      stretch.range.begin, stretch.range.end, [&](std::uint64_t first, std::uint64_t last) {
        for_each_tile(0, last - first, kernels_.tile_words(), progress,
                      [&](std::uint64_t begin, std::uint64_t end) {
                        check_values(stretch, contents, {begin, end}, first, stamps_);
                      });
      });
}

// A chunk's stamp proves the round, and the word after the stamps its position.
void Tensor::spot_check(std::uint64_t round, const step::SpotCheck& check) const {
  const auto checks = [&] {
    for_each_stretch(round, check.parts, [&](const Stretch& stretch, std::uint64_t pass) {
      const Contents contents = check.contents(pass);
      check_stamps(stretch, check.owner, {contents.own_stamp, contents.own_stamp});
      if (check.stamps_only || stamps_.width == stamps_.stride) return;
      for_each_column(stretch, stamps_.width,
                      [&](kernels::Range column) { check_values(stretch, contents, column); });
    });
  };
  if (kernels_.all_pass(std::cref(checks))) return;
  checks();
  throw VerificationError(fmt::format(
      "verification failed: the {} was wrong when it was said to have arrived, and right later",
      plan_.name));
}

void Tensor::check_values(const Stretch& stretch, const Contents& contents, kernels::Range range,
                          std::uint64_t base, kernels::Gaps gaps) const {
  kernels::TestValues due = values(contents);
  due.origin += base;
  if (const auto wrong = kernels_.check(stretch.data + base * kWordBytes, range, due, gaps)) {
    const std::uint32_t bits = kernels::word_bits(due, wrong->index);
    fail({base + wrong->index, wrong->found_bits}, {bits, bits});
  }
}

void Tensor::fail(kernels::Mismatch mismatch, kernels::Bounds expected) const {
  const std::uint64_t word = shard().offset + mismatch.index;
  Shard so_far = shard();
  so_far.words = mismatch.index + 1;
  const std::string within =
      shard().scatter ? fmt::format("block {}", mismatch.index / shard().scatter.block_words())
                      : fmt::format("chunk {}", so_far.chunks() - 1);
  throw VerificationError(fmt::format(
      "verification failed {} (element {}, {}{}) of the {}: found {:#010x}, expected {:#010x}{}",
      shard().place_of(mismatch.index), word * kWordBytes / kernels::element_bytes(unit_.dtype),
      within, shard().offset > 0 ? " of its stripe" : "", plan_.name, mismatch.found_bits,
      expected.low,
      expected.high == expected.low ? "" : fmt::format(" to {:#010x}", expected.high)));
}

}  // namespace psbench::bench
