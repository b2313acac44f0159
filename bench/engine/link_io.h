#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "psbench/bench/engine/fibre_scheduler.h"
#include "psbench/bench/engine/timeline.h"
#include "psbench/bench/engine/verifier.h"
#include "psbench/transport/link.h"

namespace psbench::bench {

constexpr int kKindBits = 2;

// A tag holds only so much of the round, since its upper bits have other uses.
constexpr std::uint64_t kRoundMask = (1ULL << 29) - 1;

constexpr std::uint64_t tag_of(MessageKind kind, std::uint64_t round) {
  return (round & kRoundMask) << kKindBits | static_cast<std::uint64_t>(kind);
}

/// Sends and receives one link's messages, in runs or batches. Every message must be exactly the
/// one that is due, or VerificationError is thrown. Its methods must run in a fibre of the
/// scheduler.
class LinkIo {
 public:
  /// Messages tell the peer which round is the last, and `last_round` is set when one has come.
  LinkIo(const Workload& workload, const LinkPlan& plan, std::unique_ptr<transport::Link> link,
         transport::Waiter& waiter, FibreScheduler& scheduler, Timeline& timeline,
         std::atomic<std::uint64_t>& last_round)
      : workload_(workload),
        displaces_(!plan.needs_copy),
        link_(std::move(link)),
        waiter_(waiter),
        scheduler_(scheduler),
        timeline_(timeline),
        last_round_(last_round) {}

  /// The messages that follow belong to this round.
  void begin_round(std::uint64_t round) { round_ = round; }

  void send(const Transfer& transfer, const Shard& shard);
  /// Calls use(chunk) for each stretch of the transfer that has arrived.
  template <class Use>
  void receive(const Transfer& transfer, const Shard& shard, Use use);
  /// Calls use(word, view) for each part of a received stretch that the link lends.
  template <class Use>
  void borrow(const Chunk& chunk, Use use);

  /// signal() sends a message without a payload, and await() receives one.
  void signal(MessageKind kind);
  void await(MessageKind kind);
  void send_checksum(std::uint32_t checksum);
  std::uint32_t receive_checksum();

  [[nodiscard]] transport::Link& link() const { return *link_; }
  /// The most chunks that it has sent in one call.
  [[nodiscard]] std::size_t largest_batch() const { return largest_batch_; }

  struct Received {
    std::uint64_t bytes = 0;
    std::uint64_t chunks = 0;
  };
  /// Returns what has been received since the last call.
  Received take_received() { return std::exchange(received_, {}); }
  /// The payload that has arrived since the link was made. Any thread may ask.
  [[nodiscard]] std::uint64_t delivered_bytes() const {
    return delivered_bytes_.load(std::memory_order_relaxed);
  }

 private:
  // The receiver takes at most this much of a run at a time, so that it is checked while in cache.
  static constexpr std::uint64_t kBytesReceivedAtOnce = 256 << 10;

  template <class Visit>
  void for_each_run(const Transfer& transfer, const Shard& shard, Visit visit);
  void send_runs(const Transfer& transfer, const Shard& shard);
  void send_run(transport::Run run, bool more);
  [[nodiscard]] std::size_t batch_for(const Shard& shard) const;
  void send_batches(const Transfer& transfer, const Shard& shard, std::size_t most);
  void send_batch(bool more);
  [[nodiscard]] std::uint64_t last_round_mark() const;
  void send_empty(std::uint64_t tag);
  transport::Message receive_empty();
  /// Receives one to `most` messages, and returns how many. In this function and the next two,
  /// `word` is the position in the shard that an error message reports.
  std::uint64_t receive_run(const transport::Message& due, std::uint64_t most, std::uint64_t word);
  std::span<const std::byte> borrow_view(std::uint64_t most_bytes, std::uint64_t word);
  void check_header(transport::Message message, const transport::Message& due, std::uint64_t word);
  void share_thread(std::uint64_t bytes);

  const Workload& workload_;
  bool displaces_;
  std::unique_ptr<transport::Link> link_;
  transport::Waiter& waiter_;
  FibreScheduler& scheduler_;
  Timeline& timeline_;
  std::atomic<std::uint64_t>& last_round_;

  std::uint64_t round_ = 0;
  const Shard* shard_ = nullptr;  // It is the shard of the latest transfer.
  std::vector<transport::Message> batch_;
  std::uint64_t batch_bytes_ = 0;
  std::size_t largest_batch_ = 0;
  std::uint64_t bytes_in_turn_ = 0;
  Received received_;
  std::atomic<std::uint64_t> delivered_bytes_ = 0;
};

template <class Visit>
void LinkIo::for_each_run(const Transfer& transfer, const Shard& shard, Visit visit) {
  shard_ = &shard;
  const std::uint64_t tag = tag_of(MessageKind::Chunk, round_);
  const std::uint64_t base = transfer.pages > 0 ? 0 : transfer.offset_of(0, shard, round_);
  transfer.for_each_run(shard, round_, [&](const ChunkRun& chunks) {
    transport::Message first{tag, base + chunks.begin * kernels::kWordBytes,
                             chunks.words * kernels::kWordBytes};
    if (transfer.pages > 0) {
      first.offset = transfer.offset_of(chunks.begin, shard, round_);
      if (displaces_) first.displacement = transfer.displacement_of(chunks.begin, shard);
    }
    visit(transport::Run{first, chunks.count}, chunks);
  });
}

template <class Use>
void LinkIo::receive(const Transfer& transfer, const Shard& shard, Use use) {
  for_each_run(transfer, shard, [&](transport::Run due, const ChunkRun& chunks) {
    const std::uint64_t at_once = due.messages_within(kBytesReceivedAtOnce);
    for (std::uint64_t word = chunks.begin; due.count > 0;) {
      const std::uint64_t count = receive_run(due.first, std::min(at_once, due.count), word);
      due.take(count);
      const std::uint64_t begin = std::exchange(word, word + count * chunks.words);
      use(Chunk{round_, chunks.pass, begin, word});
      delivered_bytes_.store(delivered_bytes() + (word - begin) * kernels::kWordBytes,
                             std::memory_order_relaxed);
      waiter_.note_progress();
    }
  });
}

template <class Use>
void LinkIo::borrow(const Chunk& chunk, Use use) {
  for (std::uint64_t word = chunk.begin; word < chunk.end;) {
    const auto view = borrow_view((chunk.end - word) * kernels::kWordBytes, word);
    use(word, view);
    link_->release();
    word += view.size() / kernels::kWordBytes;
  }
}

}  // namespace psbench::bench
