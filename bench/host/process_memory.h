#pragma once

#include <cstdint>

#include "psbench/results/fields.h"

namespace psbench::bench {

struct ProcessMemory {
  std::uint64_t rss = 0;
  std::uint64_t peak_rss = 0;
  std::uint64_t peak_own = 0;  ///< Without the pages of peers that are mapped here.
  std::uint64_t huge_pages = 0;
  PSBENCH_FIELDS(rss, peak_rss, peak_own, huge_pages)
};

/// `own_shared` is how much of the shared memory in this process it allocated itself.
ProcessMemory measure_process_memory(std::uint64_t own_shared);

}  // namespace psbench::bench
