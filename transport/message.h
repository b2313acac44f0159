// What a link carries: messages, and runs of them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "psbench/transport/waiter.h"

namespace psbench::transport {

/// Offsets, sizes and borrowed views are multiples of this, so no element is ever split.
constexpr std::uint64_t kGranule = 4;

/// A tag, and a payload of `size` bytes (perhaps none) from `offset` in the sender's outbox.
struct Message {
  std::uint64_t tag = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  /// The destination minus the offset. It is 0 unless the transport has
  /// Traits::lands_at_destination.
  std::int64_t displacement = 0;

  /// The payload's offset in the receiver's inbox.
  [[nodiscard]] std::uint64_t destination() const { return offset + displacement; }
  bool operator==(const Message&) const = default;
};

/// Messages that differ only in their offsets, and whose payloads follow each other without a gap.
/// A message that has no payload is always a run by itself.
struct Run {
  Message first;
  std::uint64_t count = 1;

  [[nodiscard]] std::uint64_t bytes() const { return count * first.size; }
  [[nodiscard]] Message at(std::uint64_t index) const {
    return {first.tag, first.offset + index * first.size, first.size, first.displacement};
  }
  /// Returns how many of the messages fit in `limit` bytes, but at least one.
  [[nodiscard]] std::uint64_t messages_within(std::uint64_t limit) const {
    if (count == 1 || bytes() <= limit) return count;
    return std::max<std::uint64_t>(limit / first.size, 1);
  }
  /// Removes up to `most` messages from the front, and returns them.
  Run take(std::uint64_t most) {
    const Run front{first, std::min(most, count)};
    *this = {at(front.count), count - front.count};
    return front;
  }
  bool operator==(const Run&) const = default;
};

/// Returns the longest run with which the messages begin. There must be at least one.
inline Run leading_run(std::span<const Message> messages) {
  Run run{messages.front()};
  while (run.count < messages.size() && messages[run.count] == run.at(run.count)) ++run.count;
  return run;
}

/// Calls send(index) for each message of the run. Now and then it shows progress, and lets the
/// thread's other links take a turn.
template <class Send>
void for_each_message(const Run& run, Waiter& waiter, Send send) {
  constexpr std::uint64_t kMostMessages = 64;
  constexpr std::uint64_t kMostBytes = 256 << 10;
  const std::uint64_t count = run.count;
  const std::uint64_t stride = std::min(run.messages_within(kMostBytes), kMostMessages);
  for (std::uint64_t index = 0; index < count;) {
    if (index > 0) take_turns();
    for (const std::uint64_t end = std::min(index + stride, count); index < end; ++index)
      send(index);
    waiter.note_progress();
  }
}

/// Whether `size` bytes from `offset` lie within `limit` bytes. No sum can overflow.
constexpr bool lies_within(std::uint64_t offset, std::uint64_t size, std::uint64_t limit) {
  return size <= limit && offset <= limit - size;
}

[[noreturn]] void throw_out_of_bounds(const Message& message, std::uint64_t limit);

/// Throws unless the payload lies within `limit` bytes. Receivers call it before they use an
/// offset that came from the peer.
inline void check_bounds(const Message& message, std::uint64_t limit) {
  if (message.size > 0 && !lies_within(message.offset, message.size, limit))
    throw_out_of_bounds(message, limit);
}

/// Throws unless the run's payloads lie within an outbox of `limit` bytes.
inline void check_source(const Run& run, std::uint64_t limit) {
  Message all = run.first;
  if (__builtin_mul_overflow(run.count, run.first.size, &all.size)) all.size = UINT64_MAX;
  check_bounds(all, limit);
}

/// Throws unless the run's destinations lie within an inbox of `limit` bytes.
inline void check_destination(const Run& run, std::uint64_t limit) {
  check_source({{.offset = run.first.destination(), .size = run.first.size}, run.count}, limit);
}

}  // namespace psbench::transport
