#pragma once

#include <cstdint>

#include "psbench/transport/credit/credit_link.h"

namespace psbench::transport::verbs {

/// The content of one SEND: the frames of equal-sized messages that are contiguous in the outbox.
struct FrameRun {
  Frame first;
  std::uint64_t count = 0;

  [[nodiscard]] Frame at(std::uint64_t index) const {
    Frame frame = first;
    frame.number += index;
    frame.offset += index * first.size;
    frame.message.offset += index * first.size;
    return frame;
  }

  [[nodiscard]] bool is_continued_by(const Frame& frame) const {
    const Frame due = at(count);
    return frame.size > 0 && frame.message == due.message && frame.number == due.number &&
           frame.offset == due.offset && frame.size == due.size;
  }

  /// The run must be empty, or be continued by the frame.
  void append(const Frame& frame) {
    if (count++ == 0) first = frame;
    first.consumed = frame.consumed;
  }
};

static_assert(sizeof(FrameRun) <= 64, "it must fit the smallest inline limit, soft-iWARP's");

}  // namespace psbench::transport::verbs
