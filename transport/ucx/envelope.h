// The header of each active message.
#pragma once

#include <cstdint>

#include "psbench/transport/credit/credit_link.h"

namespace psbench::transport::ucx {

struct Envelope {
  Frame frame;
  std::uint64_t link = 0;  ///< The number that the receiver's worker gave it.
};

/// For a whole message whose payload is the active message's data. With it, 64 bytes of payload
/// still fit the 100 that UCX's shared-memory lanes send by their fastest path.
struct [[gnu::packed]] BriefEnvelope {
  std::uint64_t tag;
  std::uint64_t offset;
  std::uint32_t number;  ///< This and the next have lost their high bits; see widen().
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

/// The count that ends in these 32 bits, and is nearest to one that was seen lately.
constexpr std::uint64_t widen(std::uint64_t low_bits, std::uint64_t recent) {
  return recent + static_cast<std::int32_t>(low_bits - recent);
}

static_assert(widen(1, 0xFFFFFFFF) == 0x100000001 && widen(0xFFFFFFFF, 0x100000001) == 0xFFFFFFFF);

}  // namespace psbench::transport::ucx
