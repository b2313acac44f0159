#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "psbench/transport/verbs/failure.h"

namespace psbench::transport::verbs {

/// The sending half of a queue pair. It numbers the work requests, which complete in order, and
/// tracks how many are outstanding. The caller must see to it that there is room for each.
class SendQueue {
 public:
  /// No credit limits one-sided writes, so at most `depth` of them are left without a completion.
  struct WriteWindow {
    std::uint64_t depth = 0;
    std::uint64_t signal_every = 0;
  };

  SendQueue(ibv_qp* pair, std::uint64_t size, const WriteWindow& window)
      : pair_(pair), size_(size), signal_every_(window.signal_every), write_ids_(window.depth) {
    post_list_.reserve(size);
  }

  [[nodiscard]] bool has_room(std::uint64_t requests) const {
    return latest_ - completed_ + requests <= size_;
  }
  [[nodiscard]] std::uint64_t latest_id() const { return latest_; }
  [[nodiscard]] bool has_completed(std::uint64_t id) const { return completed_ >= id; }
  void note_completion(std::uint64_t id) { completed_ = id; }

  /// Copies the request into a list that ring_doorbell() posts with one call.
  void add_to_post_list(ibv_send_wr& request) {
    assign_id(request);
    WorkRequest& entry = post_list_.emplace_back(WorkRequest{request});
    std::copy_n(request.sg_list, request.num_sge, entry.parts.begin());
    entry.request.sg_list = entry.parts.data();
    if (post_list_.size() > 1) post_list_[post_list_.size() - 2].request.next = &entry.request;
  }

  void ring_doorbell() {
    if (post_list_.empty()) return;
    const int status = post(post_list_.front().request);
    post_list_.clear();
    check_status(status, "ibv_post_send");
  }

  /// Posts the request by itself, which spares it the copy into the post list.
  void post_now(ibv_send_wr& request) {
    ring_doorbell();
    assign_id(request);
    check_status(post(request), "ibv_post_send");
  }

  [[nodiscard]] bool window_is_open() const {
    return has_completed(write_ids_[oldest_write_]) && has_room(1);
  }

  /// Counts a one-sided write against the window. The request must be posted next.
  void enter_window(ibv_send_wr& request) {
    if (++unsignalled_writes_ == signal_every_) {
      unsignalled_writes_ = 0;
      request.send_flags = IBV_SEND_SIGNALED;
    }
    write_ids_[oldest_write_] = latest_ + 1;
    if (++oldest_write_ == write_ids_.size()) oldest_write_ = 0;
  }

 private:
  struct WorkRequest {
    ibv_send_wr request;
    std::array<ibv_sge, 2> parts{};
  };

  // An unsignalled request keeps its queue entry until a later completion is polled, so some must
  // be signalled.
  void assign_id(ibv_send_wr& request) {
    request.wr_id = ++latest_;
    if ((request.send_flags & IBV_SEND_SIGNALED) != 0 || latest_ - signalled_ >= size_ / 4) {
      request.send_flags |= IBV_SEND_SIGNALED;
      signalled_ = latest_;
    }
  }

  int post(ibv_send_wr& first) {
    ibv_send_wr* rejected = nullptr;
    return ibv_post_send(pair_, &first, &rejected);
  }

  ibv_qp* pair_;
  std::uint64_t size_;
  std::vector<WorkRequest> post_list_;  // It is reserved in full, so it never reallocates.
  std::uint64_t latest_ = 0;
  std::uint64_t signalled_ = 0;
  std::uint64_t completed_ = 0;

  std::uint64_t signal_every_;
  std::vector<std::uint64_t> write_ids_;  // It is a ring of the latest one-sided writes' ids.
  std::size_t oldest_write_ = 0;
  std::uint64_t unsignalled_writes_ = 0;
};

}  // namespace psbench::transport::verbs
