// The header of each active message.
#pragma once

#include <cstdint>

#include "psbench/transport/credit/credit_link.h"

namespace psbench::transport::ucx {

struct Envelope {
  Frame frame;
  std::uint64_t link = 0;  ///< The link's number in the receiver's worker.
};

/// A shorter header, for a message whose whole payload is the active message's data. With it, 64
/// bytes of payload still fit in the 100 that UCX's shared-memory lanes send by their fastest path.
struct [[gnu::packed]] BriefEnvelope {
  std::uint64_t tag;
  std::uint64_t offset;
  std::uint32_t number;  ///< `number` and `consumed` hold only the low 32 bits; see widen().
  std::uint32_t consumed;
  std::uint32_t link;

  static BriefEnvelope of(const Envelope& full) {
    return {full.frame.message.tag, full.frame.offset,
            static_cast<std::uint32_t>(full.frame.number),
            static_cast<std::uint32_t>(full.frame.consumed), static_cast<std::uint32_t>(full.link)};
  }
  [[nodiscard]] Envelope with_payload_of(std::uint64_t size) const {
    return {{{tag, offset, size}, number, consumed, offset, size}, link};
  }
};

/// Restores a counter from its low 32 bits, by choosing the value nearest to a recent one.
constexpr std::uint64_t widen(std::uint64_t low_bits, std::uint64_t recent) {
  return recent + static_cast<std::int32_t>(low_bits - recent);
}

static_assert(widen(1, 0xFFFFFFFF) == 0x100000001 && widen(0xFFFFFFFF, 0x100000001) == 0xFFFFFFFF);

}  // namespace psbench::transport::ucx
