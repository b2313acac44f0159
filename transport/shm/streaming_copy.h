#pragma once

#include <cstddef>
#include <span>

namespace psbench::transport::shm {

/// Copies with non-temporal stores, which bypass the cache and so need not read the lines that they
/// overwrite. memcpy() does so only for a single copy that is as large as the cache. `next` is the
/// source of the following copy, if that is known, and is prefetched meanwhile.
void streaming_copy(std::byte* to, std::span<const std::byte> from,
                    std::span<const std::byte> next);

}  // namespace psbench::transport::shm
