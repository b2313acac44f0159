#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "psbench/bench/workload/exchange.h"
#include "psbench/bench/workload/tensor.h"

namespace psbench::bench {

/// What a lane is built from. The task owns the tensors and exchanges that these make.
struct LaneParts {
  const Workload& workload;
  std::uint32_t worker = 0;
  transport::Waiter& waiter;
  Barrier& lanes;  ///< All of the task's.
  std::function<Tensor&(const char* name, transport::RegionUse use, bool many_adders)> make_tensor;
  std::function<Exchange&(transport::Window outbox, transport::Window inbox)> make_exchange;
};

/// One thread's side of the workload on one link.
class Lane {
 public:
  virtual ~Lane() = default;

  virtual void operate(std::uint64_t round) = 0;

  /// Puts back what the tensors held at first, so that the rounds can begin again.
  virtual void reset() = 0;

  /// After the warm-up, so that the timed rounds must deliver every byte themselves.
  virtual void reset_overwritten() = 0;

  /// Once every lane of every task has finished.
  virtual void verify() = 0;
};

/// The parameters that all of a server's lanes use, or with replicated() one lane's own.
Tensor& make_params(const LaneParts& parts);

std::unique_ptr<Lane> make_server_lane(const LaneParts& parts, Tensor& params);
std::unique_ptr<Lane> make_worker_lane(const LaneParts& parts);

/// Reads that raced with other workers' adds can be checked by their stamps only. So one more,
/// untimed, follows the run and is checked in full.
inline bool has_closing_read(const Workload& workload) {
  return workload.strategy == Strategy::Both && workload.op == Op::Add && workload.workers > 1 &&
         !workload.sync;
}

}  // namespace psbench::bench
