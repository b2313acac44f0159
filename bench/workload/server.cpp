#include "psbench/bench/workload/lane.h"

namespace psbench::bench {
namespace {

class ServerLane final : public Lane {
 public:
  ServerLane(const LaneParts& parts, Tensor& params)
      : workload_(parts.workload),
        worker_(parts.worker),
        expected_(workload_, worker_),
        lanes_(parts.lanes),
        params_(params),
        exchange_(
            parts.make_exchange(workload_.reads() ? params.window() : transport::Window{},
                                workload_.replicated() ? params.window() : transport::Window{})) {}

  void operate(std::uint64_t round) override {
    if (workload_.reads()) serve_read(round);
    if (workload_.reads() && workload_.sync) {
      // A payload may be read long after it was sent, and no add may begin before then.
      exchange_.await(Signal::Read, round);
      exchange_.meet(lanes_);
    }
    if (workload_.pushes()) take_push(round);
  }

  void reset() override {
    if (owns_params()) params_.reset(Expected::first_params(), worker_, exchange_.waiter());
  }

  void reset_overwritten() override {
    if (workload_.replicated()) reset();
  }

  void verify() override {
    if (has_closing_read(workload_)) {
      serve_read(workload_.rounds());
      exchange_.link().flush();
    }
    if (owns_params()) params_.verify(expected_.last_params(), worker_, exchange_.waiter());
  }

 private:
  [[nodiscard]] bool owns_params() const { return worker_ == 0 || workload_.replicated(); }

  void serve_read(std::uint64_t round) {
    exchange_.await(Signal::Request, round);
    // With pushes, the stamps change by themselves.
    if (!workload_.pushes()) params_.stamp(worker_, Expected::stamp(round));
    exchange_.send_shard(round);
  }

  void take_push(std::uint64_t round) {
    if (workload_.op == Op::Add) {
      exchange_.add_shard(round, params_);
    } else {
      exchange_.land_shard(round);
      params_.spot_check(expected_.update_sent_in(round), worker_);
    }
    if (workload_.sync) exchange_.meet(lanes_);
    exchange_.signal(Signal::Added, round);
  }

  const Workload& workload_;
  std::uint32_t worker_;
  Expected expected_;
  Barrier& lanes_;
  Tensor& params_;
  Exchange& exchange_;
};

}  // namespace

Tensor& make_params(const LaneParts& parts) {
  const Workload& workload = parts.workload;
  Tensor& params =
      parts.make_tensor("parameters", {.outbox = workload.reads(), .inbox = workload.replicated()},
                        workload.workers > 1);
  params.reset(Expected::first_params(), parts.worker, parts.waiter);
  return params;
}

std::unique_ptr<Lane> make_server_lane(const LaneParts& parts, Tensor& params) {
  return std::make_unique<ServerLane>(parts, params);
}

}  // namespace psbench::bench
