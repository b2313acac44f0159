#include "psbench/bench/system/time.h"
#include "psbench/bench/workload/lane.h"

namespace psbench::bench {
namespace {

class WorkerLane final : public Lane {
 public:
  explicit WorkerLane(const LaneParts& parts)
      : workload_(parts.workload),
        worker_(parts.worker),
        expected_(workload_, worker_),
        lanes_(parts.lanes),
        update_(parts.make_tensor(
            "update", {.outbox = workload_.pushes(), .inbox = pulls_in_place()}, false)),
        overwritten_(make_overwritten(parts)),
        exchange_(parts.make_exchange(
            workload_.pushes() ? update_.window() : transport::Window{},
            overwritten_ != nullptr ? overwritten_->window() : transport::Window{})) {
    reset();
  }

  void operate(std::uint64_t round) override {
    const std::optional<Straggler>& straggler = workload_.straggler;
    if (straggler && straggler->worker == worker_ && round >= workload_.warmup())
      exchange_.pause(duration_of(straggler->seconds));
    if (workload_.reads()) read(round);
    if (workload_.reads() && workload_.sync) exchange_.signal(Signal::Read, round);
    if (workload_.pushes()) push(round);
    if (workload_.sync) exchange_.meet(lanes_);
  }

  void reset() override {
    update_.reset(expected_.first_update(), worker_, exchange_.waiter());
    if (overwritten_ != &update_) reset_overwritten();
  }

  void reset_overwritten() override {
    if (overwritten_ != nullptr) {
      overwritten_->reset(expected_.first_update(), worker_, exchange_.waiter());
    }
  }

  void verify() override {
    std::uint64_t last_read = workload_.rounds() - 1;
    if (has_closing_read(workload_)) {
      read(++last_read);
      exchange_.link().flush();
    }
    if (workload_.strategy == Strategy::Both) {
      overwritten_->verify(expected_.read_in(last_read), worker_, exchange_.waiter());
    }
    update_.verify(expected_.last_update(), worker_, exchange_.waiter());
  }

 private:
  [[nodiscard]] bool pulls_in_place() const {
    return workload_.strategy == Strategy::Pull && workload_.op == Op::Assign;
  }

  Tensor* make_overwritten(const LaneParts& parts) {
    if (workload_.strategy == Strategy::Both) {
      return &parts.make_tensor("parameters as read", {.inbox = true}, false);
    }
    return pulls_in_place() ? &update_ : nullptr;
  }

  void read(std::uint64_t round) {
    exchange_.signal(Signal::Request, round);
    if (overwritten_ == nullptr) {
      exchange_.add_shard(round, update_);
      return;
    }
    exchange_.land_shard(round);
    if (has_closing_read(workload_)) {
      overwritten_->check_stamps(worker_, expected_.read_in(round).own_stamp);
    } else {
      overwritten_->spot_check(expected_.read_in(round), worker_);
    }
  }

  void push(std::uint64_t round) {
    update_.stamp(worker_, Expected::stamp(round));
    exchange_.send_shard(round);
    exchange_.await(Signal::Added, round);
  }

  const Workload& workload_;
  std::uint32_t worker_;
  Expected expected_;
  Barrier& lanes_;
  Tensor& update_;
  Tensor* overwritten_;  // Where reads land, unless they are added.
  Exchange& exchange_;
};

}  // namespace

std::unique_ptr<Lane> make_worker_lane(const LaneParts& parts) {
  return std::make_unique<WorkerLane>(parts);
}

}  // namespace psbench::bench
