#include "psbench/bench/engine/link_io.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

using transport::Message;
using transport::Run;

constexpr std::uint64_t kLastRoundBit = 1ULL << 31;

// A link that never has to wait still gives the thread's other links a turn: after this many
// bytes, or 64 small messages.
constexpr std::uint64_t kBytesInATurn = 256 << 10;
constexpr std::uint64_t kLeastBytesPerMessage = kBytesInATurn / 64;

// The target of one-sided writes learns of a run only at its end. The first limit lets it check one
// run while the next is written. The second lets it tell a slow link from a stalled one.
constexpr std::uint64_t kLongestCheckedRun = 1 << 20;
constexpr std::uint64_t kLongestUncheckedRun = 8 << 20;

// A checksum travels in the upper half of a tag.
constexpr int kChecksumShift = 32;

// `--batch auto` gathers scattered blocks up to the size of a dense tensor's chunk on tcp.
constexpr std::uint64_t kBytesInAnAutoBatch = 1 << 20;
constexpr std::uint64_t kMostInAnAutoBatch = 256;

std::string describe_message(const Message& message) {
  constexpr std::array kNames{"a chunk", "a request", "an acknowledgement", "the end of a read"};
  return fmt::format("{} of round {} with {} bytes at offset {}",
                     kNames[message.tag % kNames.size()], message.tag >> kKindBits, message.size,
                     message.offset);
}

// The steps are inlined whole, so their failures are kept out of line.
[[noreturn, gnu::noinline]] void throw_unexpected(const Shard* shard, std::uint64_t word,
                                                  const Message& message, const Message& due) {
  throw VerificationError(fmt::format("verification failed{}: received {}, expected {}",
                                      shard != nullptr ? " " + shard->place_of(word) : "",
                                      describe_message(message), describe_message(due)));
}

[[noreturn, gnu::noinline]] void throw_bad_length(const Shard& shard, std::uint64_t word,
                                                  const char* unit, std::uint64_t length,
                                                  std::uint64_t most) {
  throw VerificationError(fmt::format("verification failed {}: the transport gave {} {} of {}",
                                      shard.place_of(word), length, unit, most));
}

}  // namespace

void LinkIo::send(const Transfer& transfer, const Shard& shard) {
  if (const std::size_t most = batch_for(shard); most == 1) {
    send_runs(transfer, shard);
  } else {
    send_batches(transfer, shard, most);
  }
  largest_batch_ = std::max<std::size_t>(largest_batch_, 1);
}

// Each run is sent only when the next is known, since the link must be told whether more follow.
void LinkIo::send_runs(const Transfer& transfer, const Shard& shard) {
  const std::uint64_t mark = last_round_mark();
  Run previous{.count = 0};
  for_each_run(transfer, shard, [&](const Run& run, const ChunkRun&) {
    if (previous.count > 0) send_run(previous, true);
    previous = run;
    previous.first.tag |= mark;
  });
  if (previous.count > 0) send_run(previous, false);
}

void LinkIo::send_run(Run run, bool more) {
  std::uint64_t most = run.count;
  if (run.count > 1 && link_->writes_one_sided()) {
    const bool checked = workload_.verification == Verification::All;
    most = run.messages_within(checked ? kLongestCheckedRun : kLongestUncheckedRun);
  }
  // One span for a long run would not show when its parts left, nor when the link waited. The
  // parts are rounded up, since a link may send a shorter run in another way.
  if (timeline_.is_on()) most = run.messages_within(kBytesReceivedAtOnce + run.first.size - 1);
  while (run.count > 0) {
    const Run part = run.take(most);
    share_thread(part.bytes());
    timeline_.record(Activity::Send, [&] {
      link_->send_run(part, more || run.count > 0, waiter_);
      return part.bytes();
    });
    waiter_.note_progress();
  }
}

std::size_t LinkIo::batch_for(const Shard& shard) const {
  if (workload_.batch != 0) return workload_.batch;
  if (!shard.scatter) return 1;
  return std::clamp<std::uint64_t>(kBytesInAnAutoBatch / kernels::kWordBytes / shard.chunk, 1,
                                   kMostInAnAutoBatch);
}

// Batching adds no delay, since it gathers only chunks of this transfer, which are all ready.
void LinkIo::send_batches(const Transfer& transfer, const Shard& shard, std::size_t most) {
  const std::uint64_t mark = last_round_mark();
  for_each_run(transfer, shard, [&](Run run, const ChunkRun&) {
    run.first.tag |= mark;
    for (std::uint64_t index = 0; index < run.count; ++index) {
      if (batch_.size() == most) send_batch(true);
      if (batch_.empty()) share_thread(run.first.size * most);
      batch_.push_back(run.at(index));
      batch_bytes_ += run.first.size;
    }
  });
  if (!batch_.empty()) send_batch(false);
}

void LinkIo::send_batch(bool more) {
  timeline_.record(Activity::Send, [&] {
    link_->send_batch(batch_, more);
    return batch_bytes_;
  });
  if (!link_->sent_unbatched()) largest_batch_ = std::max(largest_batch_, batch_.size());
  batch_.clear();
  batch_bytes_ = 0;
  waiter_.note_progress();
}

std::uint64_t LinkIo::receive_run(const Message& due, std::uint64_t most, std::uint64_t word) {
  share_thread(0);
  Run run;
  timeline_.record(Activity::Receive, [&] {
    run = link_->receive_run(most);
    return run.bytes();
  });
  check_header(run.first, due, word);
  if (run.count == 0 || run.count > most)
    throw_bad_length(*shard_, word, "chunks", run.count, most);
  bytes_in_turn_ += run.bytes();
  received_.bytes += run.bytes();
  received_.chunks += run.count;
  return run.count;
}

std::span<const std::byte> LinkIo::borrow_view(std::uint64_t most_bytes, std::uint64_t word) {
  std::span<const std::byte> view;
  timeline_.record(Activity::Receive, [&] {
    view = link_->borrow();
    return 0;  // The chunk's bytes are counted with its header.
  });
  if (view.empty() || view.size() > most_bytes || view.size() % transport::kGranule != 0)
    throw_bad_length(*shard_, word, "bytes", view.size(), most_bytes);
  return view;
}

void LinkIo::signal(MessageKind kind) {
  share_thread(0);
  send_empty(tag_of(kind, round_) | last_round_mark());
}

void LinkIo::await(MessageKind kind) {
  share_thread(0);
  check_header(receive_empty(), {.tag = tag_of(kind, round_)}, 0);
}

void LinkIo::send_checksum(std::uint32_t checksum) {
  send_empty(std::uint64_t{checksum} << kChecksumShift | tag_of(MessageKind::Read, round_));
}

std::uint32_t LinkIo::receive_checksum() {
  Message message = receive_empty();
  const auto checksum = static_cast<std::uint32_t>(message.tag >> kChecksumShift);
  message.tag &= UINT32_MAX;
  check_header(message, {.tag = tag_of(MessageKind::Read, round_)}, 0);
  return checksum;
}

std::uint64_t LinkIo::last_round_mark() const { return round_ == last_round_ ? kLastRoundBit : 0; }

void LinkIo::send_empty(std::uint64_t tag) {
  timeline_.record(Activity::Send, [&] {
    link_->send({.tag = tag});
    return 0;
  });
}

Message LinkIo::receive_empty() {
  Message message;
  timeline_.record(Activity::Receive, [&] {
    message = link_->receive();
    return message.size;
  });
  return message;
}

void LinkIo::check_header(Message message, const Message& due, std::uint64_t word) {
  if (message.tag == (due.tag | kLastRoundBit) && workload_.seconds > 0) {
    last_round_ = round_;
    message.tag = due.tag;
  }
  if (message != due) throw_unexpected(shard_, word, message, due);
}

// Yields to the thread's other links when this one's turn is over. It is called before a message
// rather than after it, so that a Post that follows the message is not delayed.
void LinkIo::share_thread(std::uint64_t bytes) {
  if (bytes_in_turn_ >= kBytesInATurn && scheduler_.shares_thread()) {
    scheduler_.end_turn();
    bytes_in_turn_ = 0;
  }
  bytes_in_turn_ += std::max(bytes, kLeastBytesPerMessage);
}

}  // namespace psbench::bench
