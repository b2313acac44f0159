#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "psbench/base/fields.h"

namespace psbench::bench {

struct ProcessMemory {
  std::uint64_t rss = 0;
  std::uint64_t peak_rss = 0;
  std::uint64_t peak_own = 0;  ///< The peak RSS without the peers' pages that are mapped here.
  std::uint64_t huge_pages = 0;
  PSBENCH_FIELDS(rss, peak_rss, peak_own, huge_pages)
};

/// The shared memory that is mapped here now, by psbench or by any library.
std::vector<std::span<std::byte>> shared_mappings();

/// `own_mappings` are the shared mappings that this process created. Their resident pages count as
/// its own, whichever process touched them.
ProcessMemory measure_process_memory(const std::vector<std::span<std::byte>>& own_mappings);

}  // namespace psbench::bench
