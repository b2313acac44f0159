#include "psbench/bench/host/process_memory.h"

#include <algorithm>

#include "psbench/bench/host/limits.h"

namespace psbench::bench {

ProcessMemory measure_process_memory(std::uint64_t own_shared) {
  const auto read = [](const char* file, const char* key) {
    return read_keyed_number(file, key).value_or(0);
  };
  const std::uint64_t shared = read("/proc/self/status", "RssShmem:");
  const std::uint64_t peak = read("/proc/self/status", "VmHWM:");
  const std::uint64_t borrowed = shared - std::min(shared, own_shared);
  return {.rss = read("/proc/self/status", "VmRSS:"),
          .peak_rss = peak,
          .peak_own = peak - std::min(peak, borrowed),
          .huge_pages = read("/proc/self/smaps_rollup", "AnonHugePages:") +
                        std::min(read("/proc/self/smaps_rollup", "ShmemPmdMapped:"), own_shared)};
}

}  // namespace psbench::bench
