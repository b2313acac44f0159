#pragma once

#include <memory>

#include "psbench/transport/libfabric/domain.h"
#include "psbench/transport/net/dialer.h"

namespace psbench::transport::libfabric {

/// The size of a ring slot and the number of pieces in flight, for payloads of up to `most` bytes.
std::pair<std::uint64_t, std::uint64_t> slots_for(std::uint64_t most, const Options& options);

std::unique_ptr<Link> make_link(const LinkSpec& spec, Endpoint& endpoint,
                                std::shared_ptr<Domain> domain, const Settings& settings,
                                net::Dialer& dialer);

}  // namespace psbench::transport::libfabric
