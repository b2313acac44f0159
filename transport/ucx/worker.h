#pragma once

#include <set>
#include <string>

#include "psbench/transport/ucx/context.h"

namespace psbench::transport::ucx {

/// An operation that may still be running. Its buffers must outlive the Worker.
class Request {
 public:
  Request() = default;
  /// Takes what an _nbx call returned, and throws if that is an error.
  Request(ucs_status_ptr_t result, const char* call);

  /// Throws if the operation failed.
  [[nodiscard]] bool done() const;
  void cancel(ucp_worker_h worker) const;

 private:
  Owned<void, ucp_request_free> request_;
  const char* call_ = "";
};

/// A UCX worker with one endpoint. Each link has its own, so threads share no lock.
///
/// The endpoint has no error handling, which would rule out the shared-memory lanes and
/// zero-copy rendezvous. The link's side channel shows a dead peer instead.
class Worker {
 public:
  explicit Worker(const Context& context);

  [[nodiscard]] ucp_worker_h get() const { return worker_.get(); }
  [[nodiscard]] ucp_ep_h endpoint() const { return endpoint_; }
  [[nodiscard]] std::string address() const;
  void connect(const std::string& peer_address);

  /// Starts an orderly close. Without one, the endpoint goes with the worker.
  Request close_endpoint();

  /// Has the next event make event_fd() readable. False if there is work already.
  [[nodiscard]] bool arm() const;
  [[nodiscard]] int event_fd() const { return event_fd_; }

  /// The endpoint's transports and devices, such as "rc_mlx5/mlx5_0:1".
  [[nodiscard]] std::set<std::string> lanes() const;

 private:
  Owned<ucp_worker, ucp_worker_destroy> worker_;
  ucp_ep_h endpoint_ = nullptr;
  int event_fd_ = -1;
};

}  // namespace psbench::transport::ucx
