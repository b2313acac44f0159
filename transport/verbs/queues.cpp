#include "psbench/transport/verbs/queues.h"

#include <sched.h>

#include <algorithm>

#include "psbench/transport/verbs/failure.h"

namespace psbench::transport::verbs {

Queues::Queues(const Nic& nic, const QueueSizes& sizes, rdma_cm_id* id)
    : events_(check_created(ibv_create_comp_channel(nic.context()), "ibv_create_comp_channel")),
      id_(id) {
  // A CQ overrun is fatal, so all requests must fit at once, as they do when the QP fails.
  const auto entries = static_cast<int>(sizes.sends + sizes.receives);
  const int vector = std::max(::sched_getcpu(), 0) % std::max(nic.context()->num_comp_vectors, 1);
  completions_.reset(check_created(
      ibv_create_cq(nic.context(), entries, nullptr, events_.get(), vector), "ibv_create_cq"));
  // No attribute gives a device's inline limit, so try with inlining and then without.
  pair_ = try_create_pair(nic, sizes, sizes.inline_bytes);
  if (pair_ == nullptr) pair_ = check_created(try_create_pair(nic, sizes, 0), "ibv_create_qp");
}

ibv_qp* Queues::try_create_pair(const Nic& nic, const QueueSizes& sizes,
                                std::uint32_t inline_bytes) {
  ibv_qp_init_attr wanted{.send_cq = completions_.get(),
                          .recv_cq = completions_.get(),
                          .cap = {.max_send_wr = sizes.sends,
                                  .max_recv_wr = sizes.receives,
                                  .max_send_sge = 2,
                                  .max_recv_sge = 2,
                                  .max_inline_data = inline_bytes},
                          .qp_type = IBV_QPT_RC};
  inline_bytes_ = inline_bytes;
  if (id_ == nullptr) return ibv_create_qp(nic.domain(), &wanted);
  return rdma_create_qp(id_, nic.domain(), &wanted) == 0 ? id_->qp : nullptr;
}

Queues::~Queues() {
  if (id_ != nullptr) {
    rdma_disconnect(id_);
    rdma_destroy_qp(id_);
  } else {
    ibv_destroy_qp(pair_);
  }
}

std::span<ibv_wc> Queues::poll(std::span<ibv_wc> buffer) const {
  const int count = ibv_poll_cq(completions_.get(), static_cast<int>(buffer.size()), buffer.data());
  if (count < 0) throw Error("ibv_poll_cq failed");
  return buffer.first(count);
}

void Queues::arm() const {
  check_status(ibv_req_notify_cq(completions_.get(), 0), "ibv_req_notify_cq");
}

void Queues::clear_event() const {
  ibv_cq* queue = nullptr;
  void* unused = nullptr;
  check_errno(ibv_get_cq_event(events_.get(), &queue, &unused), "ibv_get_cq_event");
  ibv_ack_cq_events(queue, 1);  // An unacknowledged event would block the queue's destruction.
}

}  // namespace psbench::transport::verbs
