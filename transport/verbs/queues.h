#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <span>

#include "psbench/transport/verbs/nic.h"

namespace psbench::transport::verbs {

struct QueueSizes {
  std::uint32_t sends = 0;
  std::uint32_t receives = 0;
  std::uint32_t inline_bytes = 0;  ///< The size to ask for; the device may grant none.
};

/// A reliable queue pair, with the one completion queue that serves both of its directions.
class Queues {
 public:
  /// With an rdma_cm id, the queue pair belongs to it, and the id must outlive this object.
  Queues(const Nic& nic, const QueueSizes& sizes, rdma_cm_id* id);
  Queues(const Queues&) = delete;
  Queues& operator=(const Queues&) = delete;
  ~Queues();

  [[nodiscard]] ibv_qp* pair() const { return pair_; }
  [[nodiscard]] std::uint32_t inline_bytes() const { return inline_bytes_; }

  /// Fills the front of the buffer, and returns that part.
  [[nodiscard]] std::span<ibv_wc> poll(std::span<ibv_wc> buffer) const;

  /// Makes the next completion signal event_fd(). Poll once more before sleeping on it.
  void arm() const;
  [[nodiscard]] int event_fd() const { return events_->fd; }
  void clear_event() const;

 private:
  ibv_qp* try_create_pair(const Nic& nic, const QueueSizes& sizes, std::uint32_t inline_bytes);

  Owned<ibv_comp_channel, ibv_destroy_comp_channel> events_;
  Owned<ibv_cq, ibv_destroy_cq> completions_;
  rdma_cm_id* id_;
  ibv_qp* pair_ = nullptr;
  std::uint32_t inline_bytes_ = 0;
};

}  // namespace psbench::transport::verbs
