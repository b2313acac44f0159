#include "psbench/transport/message.h"

#include <fmt/format.h>

namespace psbench::transport {

void throw_out_of_bounds(const Message& message, std::uint64_t limit) {
  throw Error(fmt::format("a payload of {} bytes at offset {} lies outside the link's {} bytes",
                          message.size, message.offset, limit));
}

}  // namespace psbench::transport
