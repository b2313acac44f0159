#include "psbench/bench/suite/add_ceiling.h"

#include <algorithm>
#include <set>

#include "psbench/bench/suite/make_job.h"
#include "psbench/bench/workload/crew.h"
#include "psbench/kernels/kernels.h"
#include "psbench/transport/host_memory.h"
#include "psbench/transport/waiter.h"

namespace psbench::bench {
namespace {

// Larger tensors are no further out of cache.
constexpr std::uint64_t kLargestTensor = 512'000'000;
constexpr std::uint64_t kBytesForEachThread = 400'000'000;

std::vector<int> adding_cpus(const results::Case& measured) {
  std::set<int> cpus;
  std::size_t threads = 0;
  for (const results::Task& task : measured.tasks) {
    if ((task.role == "worker") != (measured.params.strategy == "pull")) continue;
    cpus.insert(task.cpus.begin(), task.cpus.end());
    threads += task.thread_cpus.size();
  }
  return {cpus.begin(),
          std::next(cpus.begin(), static_cast<std::ptrdiff_t>(std::min(threads, cpus.size())))};
}

}  // namespace

double measure_add_ceiling(const results::Case& measured) {
  const Workload workload = make_job(measured.params).workload;
  const std::vector<int> cpus = adding_cpus(measured);
  const std::uint64_t count = std::max<std::uint64_t>(
      std::min(workload.bytes(), kLargestTensor) / cpus.size() / kernels::kElementBytes, 1);
  const std::uint64_t bytes = count * kernels::kElementBytes;
  const std::uint64_t passes = std::clamp<std::uint64_t>(kBytesForEachThread / bytes, 2, 1'000'000);

  const Topology topology = Topology::here();
  const auto kernels = kernels::make_cpu_kernels();
  std::vector<transport::Mapping> tensors(2 * cpus.size());
  const auto add = [&](std::uint32_t thread) {
    kernels->add(workload.dtype, tensors[2 * thread].data(), tensors[2 * thread + 1].data(), count);
  };
  Crew crew(cpus.size(), [] {});
  crew.run([&](std::uint32_t thread) {
    topology.bind_thread({cpus[thread]});
    for (const std::uint32_t index : {2 * thread, 2 * thread + 1}) {
      tensors[index] = transport::Mapping(bytes);
      kernels->fill(tensors[index].data(), 0, count, {.dtype = workload.dtype, .shift = 24});
    }
    add(thread);
  });
  const auto start = transport::Clock::now();
  crew.run([&](std::uint32_t thread) {
    for (std::uint64_t pass = 0; pass < passes; ++pass) add(thread);
  });
  const std::chrono::duration<double> elapsed = transport::Clock::now() - start;
  return static_cast<double>(bytes * passes * cpus.size()) / results::kBytesPerMb / elapsed.count();
}

}  // namespace psbench::bench
