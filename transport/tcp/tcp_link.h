#pragma once

#include <memory>

#include "psbench/transport/net/dialer.h"
#include "psbench/transport/transport.h"

namespace psbench::transport::tcp {

/// A run or batch of up to this size is read into the staging buffer, then copied into place.
constexpr std::uint64_t kLargestStaged = 16 << 10;

/// The size of a link's staging buffer, given Settings::cache_bytes. It is largest if that is
/// unknown.
std::uint64_t staging_bytes(const Options& options, std::uint64_t cache_bytes);

/// A link over one socket. Each header is followed by the payloads of a whole run or batch.
std::unique_ptr<Link> make_link(const LinkSpec& spec, const Settings& settings,
                                net::Dialer& dialer);

}  // namespace psbench::transport::tcp
