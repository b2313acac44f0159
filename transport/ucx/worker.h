#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "psbench/transport/ucx/context.h"
#include "psbench/transport/ucx/envelope.h"

namespace psbench::transport::ucx {

/// Tells UCX that the memory is registered already, which saves it a look-up.
ucp_request_param_t params_for(const Region* region);

/// An operation that may still be running. Its buffers must outlive the Worker.
class Request {
 public:
  Request() = default;
  /// Takes what an _nbx call returned, and throws if that is an error.
  Request(ucs_status_ptr_t result, const char* call) : call_(call) {
    if (UCS_PTR_IS_ERR(result)) check(UCS_PTR_STATUS(result), call);
    request_.reset(result);
  }

  /// Throws if the operation failed.
  [[nodiscard]] bool done() const;
  void cancel(ucp_worker_h worker) const;
  /// False if the operation finished within its call.
  explicit operator bool() const { return request_ != nullptr; }

 private:
  Owned<void, ucp_request_free> request_;
  const char* call_ = "";
};

/// A received active message.
struct Arrival {
  Frame frame;
  bool brief = false;    ///< Whether it came in a BriefEnvelope.
  void* data = nullptr;  ///< The data if it is eager, and otherwise the rendezvous descriptor.
  std::uint64_t size = 0;
  bool eager = false;
};

/// Receives the active messages of one link.
class FrameSink {
 public:
  /// Runs inside ucp_worker_progress(), so it must not throw or call progress. Returns whether it
  /// keeps the data, which it must then release or fetch.
  virtual bool on_frame(Arrival arrival) noexcept = 0;
  /// Takes a piece of a run likewise. `data` is as in an Arrival. With a null address, the piece is
  /// the next of the latest frame.
  virtual bool on_piece(const PieceAddress* address, void* data, std::uint64_t size,
                        bool eager) noexcept = 0;

 protected:
  ~FrameSink() = default;
};

/// The active message ids. Eager data for kLendingHandler may be kept, for which UCX may have to
/// copy it. Eager data for the others is valid only during the sink's call.
constexpr unsigned kLendingHandler = 0;
constexpr unsigned kLandingHandler = 1;
constexpr unsigned kPieceHandler = 2;

/// Links that share a worker share its tag space, so a piece's tag includes the link's number.
constexpr ucp_tag_t tag_of(std::uint64_t link, std::uint64_t piece) {
  constexpr int kPieceBits = 32;
  return link << kPieceBits | static_cast<std::uint32_t>(piece);
}

/// The shared-memory lanes write pieces of up to this size straight into the receiver's queue.
constexpr std::uint64_t kLargestInQueue = 64;

/// A UCX worker, for one link or for one thread's links, so that threads share no lock.
class Worker {
 public:
  explicit Worker(const Context& context);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() = default;

  [[nodiscard]] ucp_worker_h get() const { return worker_.get(); }
  [[nodiscard]] std::string address() const;

  /// Registers a link's sink, and returns the link's number. Call leave() before destroying it.
  std::uint64_t join(FrameSink& sink);
  void leave(std::uint64_t link) { sinks_[link] = nullptr; }
  /// Keeps memory alive with the worker, since a destroyed link's operations may still use it.
  void keep(std::shared_ptr<void> memory) { kept_.push_back(std::move(memory)); }

  /// The endpoint has no error handling, which would rule out the shared-memory lanes and zero-copy
  /// rendezvous. The link's side channel detects a dead peer instead. An endpoint that is never
  /// closed is destroyed with the worker.
  ucp_ep_h connect(const std::string& peer_address) const;

  /// Returns false if there was nothing to do.
  bool progress();
  /// Makes the next event signal event_fd(). Returns false if work is already pending.
  [[nodiscard]] bool arm() const;
  [[nodiscard]] int event_fd() const { return event_fd_; }

 private:
  static ucs_status_t deliver(void* worker, const void* header, std::size_t header_size, void* data,
                              std::size_t size, const ucp_am_recv_param_t* details) noexcept;
  static ucs_status_t deliver_piece(void* worker, const void* header, std::size_t header_size,
                                    void* data, std::size_t size,
                                    const ucp_am_recv_param_t* details) noexcept;
  [[nodiscard]] FrameSink* sink_of(std::uint64_t link) const {
    return link < sinks_.size() ? sinks_[link] : nullptr;
  }

  std::vector<FrameSink*> sinks_;
  std::vector<std::shared_ptr<void>> kept_;
  Owned<ucp_worker, ucp_worker_destroy> worker_;
  int event_fd_ = -1;
};

/// The endpoint's transports and devices, such as "rc_mlx5/mlx5_0:1".
std::set<std::string> lanes_of(ucp_ep_h endpoint);

}  // namespace psbench::transport::ucx
