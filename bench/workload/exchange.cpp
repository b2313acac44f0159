#include "psbench/bench/workload/exchange.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "psbench/bench/error.h"

namespace psbench::bench {
namespace {

using transport::Clock;
using transport::Message;

constexpr int kSignalBits = 2;

std::uint64_t tag_of(Signal signal, std::uint64_t round) {
  return round << kSignalBits | static_cast<std::uint64_t>(signal);
}

std::string describe_message(const Message& message) {
  constexpr std::array kNames{"a chunk", "a request", "an acknowledgement", "an unknown message"};
  return fmt::format("{} of round {} with {} bytes at offset {}",
                     kNames[message.tag % kNames.size()], message.tag >> kSignalBits, message.size,
                     message.offset);
}

}  // namespace

template <class Visit>
void Exchange::for_each_chunk(std::uint64_t round, Visit visit) {
  const std::uint64_t step = shard_.chunk * kernels::kElementBytes;
  for (std::uint64_t offset = 0; offset < shard_.bytes(); offset += step) {
    visit(Message{tag_of(Signal::Chunk, round), offset, std::min(step, shard_.bytes() - offset)});
    waiter_.note_progress();
  }
}

void Exchange::expect(const Message& due) {
  const Message message = link_->receive();
  if (message != due) {
    throw VerificationError(
        fmt::format("verification failed in shard {} at offset {}: received {}, expected {}",
                    shard_.index, due.offset, describe_message(message), describe_message(due)));
  }
  totals_.received_bytes += message.size;
}

void Exchange::signal(Signal signal, std::uint64_t round) {
  link_->send({.tag = tag_of(signal, round)});
}

void Exchange::await(Signal signal, std::uint64_t round) { expect({.tag = tag_of(signal, round)}); }

void Exchange::send_shard(std::uint64_t round) {
  for_each_chunk(round, [this](const Message& chunk) { link_->send(chunk); });
}

void Exchange::land_shard(std::uint64_t round) {
  for_each_chunk(round, [this](const Message& chunk) { expect(chunk); });
}

void Exchange::add_shard(std::uint64_t round, Tensor& sum) {
  for_each_chunk(round, [&](const Message& chunk) { add_chunk(chunk, sum); });
  const Clock::time_point start = Clock::now();
  sum.finish_adds();
  totals_.adding += Clock::now() - start;
}

void Exchange::add_chunk(const Message& chunk, Tensor& sum) {
  expect(chunk);
  for (std::uint64_t done = 0; done < chunk.size;) {
    const auto view = link_->borrow();
    if (view.empty() || view.size() > chunk.size - done || view.size() % transport::kGranule != 0) {
      throw VerificationError(fmt::format(
          "verification failed in shard {} at offset {}: the transport lent {} bytes of {}",
          shard_.index, chunk.offset + done, view.size(), chunk.size - done));
    }
    const Clock::time_point start = Clock::now();
    const Clock::duration held_up = sum.add(chunk.offset + done, view, waiter_);
    totals_.adding += Clock::now() - start - held_up;
    totals_.waiting += held_up;
    link_->release();
    done += view.size();
  }
}

Exchange::Totals Exchange::take_totals() {
  totals_.waiting += waiter_.waited() - std::exchange(waited_before_, waiter_.waited());
  return std::exchange(totals_, {});
}

}  // namespace psbench::bench
