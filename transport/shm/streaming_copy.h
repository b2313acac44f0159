#pragma once

#include <cstddef>
#include <span>

namespace psbench::transport::shm {

/// Copies with stores that bypass the cache, which saves reading the lines that they overwrite.
/// memcpy() does so only for a single copy that is as large as the cache. `next` is the source of
/// the copy after this one, if that is known, and is fetched meanwhile.
void streaming_copy(std::byte* to, std::span<const std::byte> from,
                    std::span<const std::byte> next);

}  // namespace psbench::transport::shm
