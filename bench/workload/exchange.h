#pragma once

#include <cstdint>
#include <memory>

#include "psbench/bench/workload/barrier.h"
#include "psbench/bench/workload/tensor.h"
#include "psbench/bench/workload/timeline.h"
#include "psbench/transport/link.h"

namespace psbench::bench {

enum class Signal : std::uint8_t { Chunk, Request, Added, Read };

/// Moves one shard over one link, chunk by chunk, and counts what that took. Every message must
/// be exactly the one that is due, or VerificationError is thrown.
class Exchange {
 public:
  struct Totals {
    std::uint64_t received_bytes = 0;
    transport::Clock::duration adding{};
    transport::Clock::duration waiting{};
  };

  /// The timeline can hold `spans`.
  Exchange(std::unique_ptr<transport::Link> link, const Shard& shard, transport::Waiter& waiter,
           std::size_t spans)
      : link_(std::move(link)), shard_(shard), waiter_(waiter), timeline_(waiter, spans) {}

  void signal(Signal signal, std::uint64_t round);
  void await(Signal signal, std::uint64_t round);

  /// Sends the link's outbox.
  void send_shard(std::uint64_t round);
  /// Returns when the peer's shard is in the link's inbox.
  void land_shard(std::uint64_t round);
  /// Returns when the peer's shard has been added to `sum`.
  void add_shard(std::uint64_t round, Tensor& sum);

  /// These two count as waiting.
  void meet(Barrier& barrier);
  void pause(transport::Clock::duration time);

  [[nodiscard]] transport::Link& link() const { return *link_; }
  [[nodiscard]] transport::Waiter& waiter() const { return waiter_; }
  [[nodiscard]] Timeline& timeline() { return timeline_; }
  /// Since the last call.
  Totals take_totals();

 private:
  template <class Visit>
  void for_each_chunk(std::uint64_t round, Visit visit);
  void send(const transport::Message& message);
  void expect(const transport::Message& due);
  void add_chunk(const transport::Message& chunk, Tensor& sum);

  std::unique_ptr<transport::Link> link_;
  Shard shard_;
  transport::Waiter& waiter_;
  Timeline timeline_;
  Totals totals_;
  transport::Clock::duration waited_before_{};
};

}  // namespace psbench::bench
