// The headers of the active messages, which a receiver tells apart by their sizes.
#pragma once

#include <cstdint>

#include "psbench/transport/credit/credit_link.h"

namespace psbench::transport::ucx {

struct Envelope {
  Frame frame;
  std::uint64_t link = 0;  ///< The link's number in the receiver's worker.
};

/// A shorter header, for a single message whose whole payload is the active message's data. With
/// it, 64 bytes of payload still fit in the 100 that UCX's shared-memory lanes send by their
/// fastest path.
struct [[gnu::packed]] BriefEnvelope {
  std::uint64_t tag;
  std::uint64_t offset;
  std::uint32_t number;  ///< `number` and `consumed` hold only the low 32 bits; see widen().
  std::uint32_t consumed;
  std::uint32_t link;

  static bool can_hold(const Frame& frame) {
    return frame.pieces.first.size == frame.message_size && frame.pieces.first.displacement == 0;
  }
  static BriefEnvelope of(const Envelope& full) {
    const Frame& frame = full.frame;
    return {frame.pieces.first.tag, frame.pieces.first.offset,
            static_cast<std::uint32_t>(frame.number), static_cast<std::uint32_t>(frame.consumed),
            static_cast<std::uint32_t>(full.link)};
  }
  [[nodiscard]] Envelope with_payload_of(std::uint64_t size) const {
    return {{{{tag, offset, size}}, size, number, consumed}, link};
  }
};

/// Says where one piece of a run belongs. UCX may deliver the pieces in any order, and before their
/// frame.
struct [[gnu::packed]] PieceAddress {
  std::uint64_t place;   ///< Its offset in the receiver's inbox, or else in its ring.
  std::uint32_t number;  ///< The low 32 bits of its frame's number.
  std::uint32_t link;
};

/// Restores a counter from its low 32 bits, by choosing the value nearest to a recent one.
constexpr std::uint64_t widen(std::uint64_t low_bits, std::uint64_t recent) {
  return recent + static_cast<std::int32_t>(low_bits - recent);
}

static_assert(widen(1, 0xFFFFFFFF) == 0x100000001 && widen(0xFFFFFFFF, 0x100000001) == 0xFFFFFFFF);

}  // namespace psbench::transport::ucx
