#pragma once

#include <memory>

#include "psbench/transport/net/dialer.h"
#include "psbench/transport/transport.h"

namespace psbench::transport::tcp {

/// A message or batch of up to this size is read into the staging buffer, then copied into place.
constexpr std::uint64_t kLargestStaged = 16 << 10;

/// A link over one socket. Each header is followed by its payload, or by a batch's payloads.
std::unique_ptr<Link> make_link(const LinkSpec& spec, const Settings& settings,
                                net::Dialer& dialer);

}  // namespace psbench::transport::tcp
