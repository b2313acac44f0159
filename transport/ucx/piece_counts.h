#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "psbench/transport/error.h"

namespace psbench::transport::ucx {

/// Counts the pieces of each frame in flight as they arrive, before or after the frame itself.
class PieceCounts {
 public:
  explicit PieceCounts(std::uint64_t depth = 1) : entries_(std::bit_ceil(depth)) {}

  /// Returns false for a piece of a frame that was complete already.
  [[nodiscard]] bool add(std::uint64_t frame) {
    Entry& entry = entry_of(frame);
    if (entry.frame < frame) entry = {frame};
    ++entry.arrived;
    return entry.frame == frame && !entry.complete;
  }

  /// Whether all of the frame's pieces have arrived. Throws if there were more.
  [[nodiscard]] bool completes(std::uint64_t frame, std::uint64_t pieces) {
    Entry& entry = entry_of(frame);
    if (entry.frame != frame) return false;
    if (entry.arrived > pieces) throw_stray_piece();
    return entry.complete = entry.arrived == pieces;
  }

  [[noreturn]] static void throw_stray_piece() {
    throw Error("a piece arrived twice, or for a place outside the link's memory");
  }

 private:
  struct Entry {
    std::uint64_t frame = 0;
    std::uint64_t arrived = 0;
    bool complete = false;
  };

  Entry& entry_of(std::uint64_t frame) { return entries_[frame & (entries_.size() - 1)]; }

  std::vector<Entry> entries_;
};

}  // namespace psbench::transport::ucx
