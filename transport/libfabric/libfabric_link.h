#pragma once

#include <memory>

#include "psbench/transport/libfabric/domain.h"
#include "psbench/transport/net/dialer.h"

namespace psbench::transport::libfabric {

/// Returns the ring's slot size and the send window in pieces, for payloads of up to `max_piece`
/// bytes.
std::pair<std::uint64_t, std::uint64_t> slots_for(std::uint64_t max_piece, const Options& options);

std::unique_ptr<Link> make_link(const LinkSpec& spec, Endpoint& endpoint,
                                std::shared_ptr<Domain> domain, const Settings& settings,
                                net::Dialer& dialer);

}  // namespace psbench::transport::libfabric
