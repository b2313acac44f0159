#include "psbench/bench/engine/verifier.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/base/errors.h"
#include "psbench/transport/host_memory.h"

namespace psbench::bench {
namespace {

using kernels::kWordBytes;
using kernels::Runs;
using kernels::Selection;

// This is enough to amortise a call, and little enough to be still in the L2 cache when checked.
constexpr std::uint64_t kWordsCheckedTogether = (64 << 10) / kWordBytes;

// Adding a larger tensor is memory-bound, so checking it in the same pass uses time that is spare.
// A smaller one is checked in a separate pass, so that the cost can be measured.
constexpr std::uint64_t kBytesBeyondTheCache = 16 << 20;

Selection part_of(const Chunk& chunk, std::uint64_t begin, std::uint64_t end) {
  return {Runs::one(chunk.begin, chunk.end), begin - chunk.begin, end - chunk.begin, begin};
}

std::uint64_t words_moved(const Shard& shard) {
  return shard.scatter ? shard.scatter.touched() * shard.scatter.block_words() : shard.words;
}

std::string describe_mismatch(const Tensor& tensor, const kernels::Mismatch& wrong) {
  const Shard& shard = tensor.shard();
  Shard so_far = shard;
  so_far.words = wrong.index + 1;
  const std::string within =
      shard.scatter ? fmt::format("block {}", wrong.index / shard.scatter.block_words())
                    : fmt::format("chunk {}", so_far.chunks() - 1);
  const kernels::Bounds due = wrong.expected;
  return fmt::format(
      "{} (element {}, {}{}) of the {}: found {:#010x}, expected {}", shard.place_of(wrong.index),
      (shard.offset + wrong.index) * kWordBytes / kernels::element_bytes(tensor.dtype()), within,
      shard.offset > 0 ? " of its stripe" : "", tensor.plan().name, wrong.found_bits,
      due.high == due.low ? fmt::format("{:#010x}", due.low)
                          : fmt::format("a stamp from {:#010x} to {:#010x}", due.low, due.high));
}

[[noreturn, gnu::noinline]] void throw_mismatch(const Tensor& tensor,
                                                const kernels::Mismatch& wrong,
                                                std::optional<std::uint64_t> round) {
  throw VerificationError(fmt::format("verification failed {}{}", describe_mismatch(tensor, wrong),
                                      round ? fmt::format(", in round {}", *round) : ""));
}

}  // namespace

Verifier::Verifier(Verification verification, kernels::Kernels& kernels, bool on_gpu,
                   transport::Waiter& progress)
    : checks_all_(verification == Verification::All),
      on_gpu_(on_gpu),
      kernels_(kernels),
      checker_(kernels.make_checker()),
      progress_(progress) {}

template <class Work>
void Verifier::time_verifying(std::uint64_t words, Work work) {
  times_.verifying.time(words * kWordBytes, [&] {
    work();
    return transport::Clock::duration{};
  });
}

void Verifier::stamp(Tensor& tensor, std::uint64_t round, const step::Stamp& stamp) {
  time_verifying(words_moved(tensor.shard()), [&] { tensor.stamp(round, stamp); });
}

void Verifier::stamp(Tensor& tensor, const step::StampPart& stamp) {
  time_verifying(stamp.end - stamp.begin, [&] { tensor.stamp(stamp); });
}

const kernels::Expectation& Verifier::expectation(const Tensor& tensor, const Arrival& arrival,
                                                  std::uint64_t pass) {
  if (std::exchange(expected_pass_, pass) != pass)
    expected_ = tensor.expectation(arrival.contents(pass), arrival.owner);
  return expected_;
}

void Verifier::landed(const Tensor& tensor, const step::Land& land, const Chunk& chunk) {
  if (!checks(land.arrival) && !land.checksummed) return;
  round_ = chunk.round;
  const std::uint64_t waiting = unchecked_.end - unchecked_.begin;
  if (waiting > 0 && chunk.begin == unchecked_.end && chunk.pass == unchecked_.pass) {
    unchecked_.end = chunk.end;
  } else {
    check_landed(tensor, land);
    unchecked_ = chunk;
  }
  // Stamp positions restart after a short chunk, so it ends the batch. Otherwise a GPU checks the
  // whole transfer at once, to save kernel launches.
  const bool short_chunk = chunk.end - chunk.begin < tensor.shard().chunk;
  if (short_chunk || (!on_gpu_ && unchecked_.end - unchecked_.begin >= kWordsCheckedTogether)) {
    if (!on_gpu_ || chunk.end < land.end) check_landed(tensor, land);
  }
}

void Verifier::check_landed(const Tensor& tensor, const step::Land& land) {
  const Chunk chunks = std::exchange(unchecked_, {});
  const std::uint64_t words = chunks.end - chunks.begin;
  if (words == 0) return;
  time_verifying(words, [&] {
    if (land.checksummed)
      return checker_->sum(tensor.at(chunks.round, chunks.begin), words,
                           tensor.shard().origin + chunks.begin);
    check_runs(tensor, chunks.round, Runs::one(chunks.begin, chunks.end),
               expectation(tensor, land.arrival, chunks.pass));
  });
}

void Verifier::land(const Tensor& tensor, const step::Land& land, const Chunk& chunk,
                    std::uint64_t word, std::span<const std::byte> view) {
  round_ = chunk.round;
  const std::uint64_t last = word + view.size() / kWordBytes;
  tensor.for_each_tile(word, last, progress_, [&](std::uint64_t begin, std::uint64_t end) {
    const std::byte* from = view.data() + (begin - word) * kWordBytes;
    if (!checks(land.arrival)) return kernels_.copy(tensor.at(round_, begin), from, end - begin);
    checker_->copy(tensor.at(round_, begin), from, part_of(chunk, begin, end),
                   expectation(tensor, land.arrival, chunk.pass));
  });
  if (land.checksummed && last == chunk.end) landed(tensor, land, chunk);
}

void Verifier::add(Tensor& tensor, const Tensor& augend, const step::Add& add, const Chunk& chunk,
                   std::uint64_t word, std::span<const std::byte> view) {
  round_ = chunk.round;
  const std::uint64_t words = view.size() / kWordBytes;
  const bool checked = checks(add.arrival);
  const bool in_one_pass = checked && (on_gpu_ || tensor.shard().bytes() >= kBytesBeyondTheCache);
  const bool streams =
      !tensor.plan().is_augend && tensor.shard().bytes() >= transport::kMinNonTemporalBuffer;
  const auto add_tile = [&](std::uint64_t begin, std::uint64_t end) {
    const kernels::Addition addition{tensor.at(round_, begin), augend.at(round_, begin),
                                     view.data() + (begin - word) * kWordBytes,
                                     add.swing.sign_in(chunk.pass), streams};
    if (!in_one_pass) return kernels_.add_into(tensor.dtype(), addition, end - begin);
    checker_->add(addition, part_of(chunk, begin, end),
                  expectation(tensor, add.arrival, chunk.pass));
  };
  times_.adding.time(view.size(), [&] {
    const auto locked_out = tensor.for_each_locked_tile(word, word + words, progress_, add_tile);
    times_.locked_out += locked_out;
    return locked_out;
  });
  if (!checked || in_one_pass) return;
  time_verifying(words, [&] {
    checker_->check(view.data(), part_of(chunk, word, word + words),
                    expectation(tensor, add.arrival, chunk.pass));
  });
}

void Verifier::end_transfer(const Tensor& tensor, const step::Land& land) {
  if (!checks(land.arrival) && !land.checksummed) return;
  if (!on_gpu_) {
    check_landed(tensor, land);
    return collect(tensor, round_);
  }
  kernels_.finish();  // The transport's copies are on the same stream, and are not verification.
  check_landed(tensor, land);
  time_verifying(land.end - land.begin, [&] { collect(tensor, round_); });
}

void Verifier::end_transfer(const Tensor& tensor, const step::Add& add) {
  if (!on_gpu_) {
    if (checks(add.arrival)) collect(tensor, round_);
    return;
  }
  times_.adding.time(UINT64_MAX, [&] {
    collect(tensor, round_);
    return transport::Clock::duration{};
  });
}

void Verifier::snapshot(Tensor& tensor, Tensor& source, std::uint64_t round) {
  const auto take_tile = [&](std::uint64_t begin, std::uint64_t end) {
    tensor.copy(round, source, {begin, end});
    checker_->sum(tensor.at(round, begin), end - begin, tensor.shard().origin + begin);
  };
  times_.verifying.time(words_moved(tensor.shard()) * kWordBytes, [&] {
    transport::Clock::duration locked_out{};
    tensor.for_each_moved(round, nullptr, [&](const Runs& runs, std::uint64_t /*pass*/) {
      for (std::uint64_t number = 0; number < runs.starts.count(); ++number) {
        const std::uint64_t start = runs.starts.at(number);
        locked_out += source.for_each_locked_tile(start, start + runs.words, progress_, take_tile);
      }
    });
    collect(tensor, round);
    times_.locked_out += locked_out;
    return locked_out;
  });
}

void Verifier::compare_checksum(const Tensor& tensor, std::uint64_t round, std::uint32_t senders) {
  const std::uint32_t found = take_checksum();
  if (found == senders) return;
  throw VerificationError(fmt::format(
      "verification failed {} or beyond: the {} in round {} have the checksum {:#010x}, and the "
      "sender's is {:#010x}",
      tensor.shard().place_of(0), tensor.plan().name, round, found, senders));
}

// A chunk's stamp proves the round, and the word after the stamps its position.
void Verifier::spot_check(const Tensor& tensor, std::uint64_t round, const step::SpotCheck& check) {
  if (checks_all_ && !check.stamps_only) return;  // Every word was checked as it arrived.
  const Parts* parts = check.parts ? &*check.parts : nullptr;
  tensor.for_each_moved(round, parts, [&](const Runs& runs, std::uint64_t pass) {
    kernels::Expectation expected = tensor.expectation(check.contents(pass), check.owner);
    expected.values_known = !check.stamps_only;
    checker_->spot_check(tensor.at(round), runs, expected);
  });
  collect(tensor, round);
}

void Verifier::verify(const Tensor& tensor, StepRange timed, const step::Verify& check) {
  const std::uint64_t end = timed.first + timed.count + (check.closing_round ? 1 : 0);
  if (tensor.shard().scatter) return verify_blocks(tensor, end, check);
  const std::uint64_t used = std::min<std::uint64_t>(tensor.plan().copies, timed.count);
  const Parts* parts = check.parts ? &*check.parts : nullptr;
  for (std::uint64_t round = end - used; round < end; ++round) {
    const kernels::Expectation expected = tensor.expectation(check.contents(round), check.owner);
    tensor.for_each_moved(round, parts, [&](const Runs& runs, std::uint64_t /*pass*/) {
      check_runs(tensor, round, runs, expected);
    });
    collect(tensor, std::nullopt);
  }
}

void Verifier::verify_blocks(const Tensor& tensor, std::uint64_t rounds,
                             const step::Verify& check) {
  constexpr std::uint64_t kUnchanged = UINT64_MAX;
  constexpr std::uint64_t kUnknown = UINT64_MAX - 1;
  const Scatter& scatter = tensor.shard().scatter;
  const auto pass_at = [&](std::uint64_t position) {
    const auto move = scatter.latest_move(rounds, position);
    if (!move || move->round < tensor.filled_in_round()) return kUnchanged;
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
    const Contents contents = pass == kUnchanged ? tensor.filled() : check.contents(pass);
    check_runs(tensor, 0, tensor.blocks(run), tensor.expectation(contents, check.owner));
  }
  collect(tensor, std::nullopt);
}

void Verifier::check_runs(const Tensor& tensor, std::uint64_t round, const Runs& runs,
                          const kernels::Expectation& expected) {
  tensor.for_each_tile(0, runs.words, progress_, [&](std::uint64_t begin, std::uint64_t end) {
    checker_->check(tensor.at(round), {runs, begin, end}, expected);
  });
}

void Verifier::collect(const Tensor& tensor, std::optional<std::uint64_t> round) {
  expected_pass_.reset();
  const kernels::Checker::Findings findings = checker_->collect();
  checksum_ += findings.checksum;
  if (findings.mismatch) throw_mismatch(tensor, *findings.mismatch, round);
}

}  // namespace psbench::bench
