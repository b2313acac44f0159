#include "psbench/bench/control/add_trial.h"

#include <algorithm>

#include "psbench/bench/engine/thread_pool.h"
#include "psbench/bench/system/time.h"
#include "psbench/kernels/kernels.h"
#include "psbench/transport/host_memory.h"

namespace psbench::bench {
namespace {

// A tensor of this size is already far beyond the cache, so a larger one adds at the same rate.
constexpr std::uint64_t kLargestTensor = 512'000'000;
constexpr std::uint64_t kBytesForEachThread = 400'000'000;

}  // namespace

double run_add_trial(const protocol::AddTrial& trial, kernels::DType dtype,
                     const Topology& topology) {
  const std::vector<int>& cpus = trial.cpus;
  const std::uint64_t count = std::max<std::uint64_t>(
      std::min(trial.bytes, kLargestTensor) / cpus.size() / kernels::kWordBytes, 1);
  const std::uint64_t bytes = count * kernels::kWordBytes;
  const std::uint64_t passes = std::clamp<std::uint64_t>(kBytesForEachThread / bytes, 2, 1'000'000);

  const auto kernels = kernels::make_cpu_kernels();
  std::vector<transport::Mapping> tensors(2 * cpus.size());
  const auto add = [&](std::uint32_t thread) {
    kernels->add(dtype, tensors[2 * thread].data(), tensors[2 * thread + 1].data(), count);
  };
  ThreadPool pool(cpus.size());
  pool.run([&](std::uint32_t thread) {
    topology.bind_thread({cpus[thread]});
    for (const std::uint32_t index : {2 * thread, 2 * thread + 1}) {
      tensors[index] = transport::Mapping(bytes);
      kernels->fill(tensors[index].data(), 0, count, {.dtype = dtype, .shift = 24});
    }
    add(thread);
  });
  const auto start = transport::Clock::now();
  pool.run([&](std::uint32_t thread) {
    for (std::uint64_t pass = 0; pass < passes; ++pass) add(thread);
  });
  return static_cast<double>(bytes * passes * cpus.size()) / kBytesPerMb / seconds_since(start);
}

}  // namespace psbench::bench
