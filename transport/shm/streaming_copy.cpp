#include "psbench/transport/shm/streaming_copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace psbench::transport::shm {

// Only x86 needs special stores: Arm cores detect a run of whole-line writes by themselves.
void streaming_copy(std::byte* to, std::span<const std::byte> from,
                    [[maybe_unused]] std::span<const std::byte> next) {
  std::size_t done = 0;
#ifdef __SSE2__
  constexpr std::size_t kLine = 64;
  // The hardware prefetcher needs just the start of a long payload, but lags on a short one.
  constexpr std::size_t kStart = 2 << 10;
  constexpr std::size_t kShort = 16 << 10;
  const std::size_t fetched = std::min(from.size(), next.size() <= kShort ? next.size() : kStart);
  const std::size_t fetch_from = from.size() - fetched;
  done = std::min(from.size(), -reinterpret_cast<std::uintptr_t>(to) % kLine);
  std::memcpy(to, from.data(), done);
  for (; from.size() - done >= kLine; done += kLine) {
    if (done >= fetch_from) __builtin_prefetch(&next[done - fetch_from], 0, 2);
#pragma GCC unroll 4
    for (std::size_t part = 0; part < kLine; part += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done + part),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[done + part])));
    }
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from.data() + done, from.size() - done);
}

}  // namespace psbench::transport::shm
