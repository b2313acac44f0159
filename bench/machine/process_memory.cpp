#include "psbench/bench/machine/process_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "psbench/bench/machine/limits.h"

namespace psbench::bench {
namespace {

std::uint64_t resident_bytes(std::span<std::byte> mapping) {
  const auto page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  std::vector<unsigned char> pages(mapping.size() / page);
  if (::mincore(mapping.data(), mapping.size(), pages.data()) != 0) return 0;
  return page *
         std::count_if(pages.begin(), pages.end(), [](auto bits) { return (bits & 1) != 0; });
}

}  // namespace

std::vector<std::span<std::byte>> shared_mappings() {
  std::vector<std::span<std::byte>> mappings;
  std::ifstream lines("/proc/self/maps");
  for (std::string line; std::getline(lines, line);) {
    const auto has = [&](const char* name) { return line.find(name) != std::string::npos; };
    if (!has(" /dev/shm/") && !has(" /SYSV") && !has(" /memfd:")) continue;
    void* begin = nullptr;
    void* end = nullptr;
    std::replace(line.begin(), line.end(), '-', ' ');
    std::istringstream(line) >> begin >> end;
    mappings.emplace_back(static_cast<std::byte*>(begin), static_cast<std::byte*>(end));
  }
  return mappings;
}

ProcessMemory measure_process_memory(const std::vector<std::span<std::byte>>& own_mappings) {
  std::uint64_t own_shared = 0;
  for (const std::span<std::byte> mapping : own_mappings) own_shared += resident_bytes(mapping);
  const auto read = [](const char* file, const char* key) {
    return read_keyed_number(file, key).value_or(0);
  };
  const std::uint64_t shared = read("/proc/self/status", "RssShmem:");
  const std::uint64_t peak = read("/proc/self/status", "VmHWM:");
  return {.rss = read("/proc/self/status", "VmRSS:"),
          .peak_rss = peak,
          .peak_own = peak - std::min(peak, shared) + own_shared,
          .huge_pages = read("/proc/self/smaps_rollup", "AnonHugePages:") +
                        std::min(read("/proc/self/smaps_rollup", "ShmemPmdMapped:"), own_shared)};
}

}  // namespace psbench::bench
