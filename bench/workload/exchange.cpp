#include "psbench/bench/workload/exchange.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <thread>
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
  constexpr std::array kNames{"a chunk", "a request", "an acknowledgement", "the end of a read"};
  return fmt::format("{} of round {} with {} bytes at offset {}",
                     kNames[message.tag % kNames.size()], message.tag >> kSignalBits, message.size,
                     message.offset);
}

}  // namespace

template <class Visit>
void Exchange::for_each_chunk(std::uint64_t round, Visit visit) {
  shard_.for_each_batch([&](std::uint64_t begin, std::uint64_t end) {
    for (; begin < end; begin += shard_.chunk) {
      visit(Message{tag_of(Signal::Chunk, round), begin * kernels::kElementBytes,
                    std::min(shard_.chunk, end - begin) * kernels::kElementBytes});
      waiter_.note_progress();
    }
  });
}

void Exchange::send(const Message& message) {
  timeline_.record(Activity::Send, [&] {
    link_->send(message);
    return message.size;
  });
}

void Exchange::expect(const Message& due) {
  Message message;
  timeline_.record(Activity::Receive, [&] {
    message = link_->receive();
    return message.size;
  });
  if (message != due) {
    throw VerificationError(
        fmt::format("verification failed in shard {} at offset {}: received {}, expected {}",
                    shard_.index, shard_.offset * kernels::kElementBytes + due.offset,
                    describe_message(message), describe_message(due)));
  }
  totals_.received_bytes += message.size;
}

void Exchange::signal(Signal signal, std::uint64_t round) { send({.tag = tag_of(signal, round)}); }

void Exchange::await(Signal signal, std::uint64_t round) { expect({.tag = tag_of(signal, round)}); }

void Exchange::send_shard(std::uint64_t round) {
  for_each_chunk(round, [this](const Message& chunk) { send(chunk); });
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
    std::span<const std::byte> view;
    timeline_.record(Activity::Receive, [&] {
      view = link_->borrow();
      return 0;  // The chunk's bytes are counted with its header.
    });
    if (view.empty() || view.size() > chunk.size - done || view.size() % transport::kGranule != 0) {
      throw VerificationError(fmt::format(
          "verification failed in shard {} at offset {}: the transport lent {} bytes of {}",
          shard_.index, shard_.offset * kernels::kElementBytes + chunk.offset + done, view.size(),
          chunk.size - done));
    }
    timeline_.record(Activity::Add, [&] {
      const Clock::time_point start = Clock::now();
      const Clock::duration held_up = sum.add(chunk.offset + done, view, waiter_);
      totals_.adding += Clock::now() - start - held_up;
      totals_.waiting += held_up;
      return view.size();
    });
    link_->release();
    done += view.size();
  }
}

void Exchange::meet(Barrier& barrier) {
  timeline_.record(Activity::Wait, [&] {
    barrier.arrive_and_wait(waiter_);
    return 0;
  });
}

void Exchange::pause(Clock::duration time) {
  const Clock::time_point end = Clock::now() + time;
  timeline_.record(Activity::Wait, [&] {
    waiter_.until(
        [&] { return Clock::now() >= end; },
        [&] {
          waiter_.note_progress();
          std::this_thread::sleep_until(std::min(end, Clock::now() + transport::Waiter::kNap));
        });
    return 0;
  });
}

Exchange::Totals Exchange::take_totals() {
  totals_.waiting += waiter_.waited() - std::exchange(waited_before_, waiter_.waited());
  return std::exchange(totals_, {});
}

}  // namespace psbench::bench
