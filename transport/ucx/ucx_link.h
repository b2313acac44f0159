#pragma once

#include <memory>

#include "psbench/transport/net/dialer.h"
#include "psbench/transport/ucx/worker.h"

namespace psbench::transport::ucx {

/// Returns the ring's slot size and the send window in pieces, for payloads of up to `max_payload`
/// bytes.
std::pair<std::uint64_t, std::uint64_t> slot_and_depth_for(std::uint64_t max_payload,
                                                           const Options& options);

/// A link over one UCX endpoint. Its windows must lie in MappedRegions of `endpoint`.
std::unique_ptr<Link> make_link(const LinkSpec& spec, Endpoint& endpoint, const Context& context,
                                std::shared_ptr<Worker> worker, const Settings& settings,
                                net::Dialer& dialer);

}  // namespace psbench::transport::ucx
