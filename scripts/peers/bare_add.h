// The add and the copy of the bare prototypes. Lengths and addresses are multiples of 64 bytes.
#pragma once

// Without this, Highway 1.0.3 refuses -march=native on the newest x86 CPUs.
#define HWY_COMPILE_ONLY_STATIC
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "bare.h"

namespace simd = hwy::HWY_NAMESPACE;

inline void add(Words sum, Words augend, Words addend) {
  constexpr std::size_t kPrefetchWords = 512;
  const simd::ScalableTag<std::uint32_t> lanes;
  for (std::size_t at = 0; at < sum.size(); at += simd::Lanes(lanes)) {
    hwy::Prefetch(augend.data() + at + kPrefetchWords);
    simd::Store(simd::Load(lanes, &augend[at]) + simd::Load(lanes, &addend[at]), lanes, &sum[at]);
  }
}

// Writes `to` with non-temporal stores.
inline void stream(Words to, Words from) {
  const simd::ScalableTag<std::uint32_t> lanes;
  for (std::size_t at = 0; at < to.size(); at += simd::Lanes(lanes))
    simd::Stream(simd::Load(lanes, &from[at]), lanes, &to[at]);
  hwy::FlushStream();
}
