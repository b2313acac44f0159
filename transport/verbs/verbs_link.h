#pragma once

#include <memory>

#include "psbench/transport/net/dialer.h"
#include "psbench/transport/verbs/nic.h"

namespace psbench::transport::verbs {

/// A link over one RC queue pair. Its windows must lie in RegisteredRegions of `endpoint`.
std::unique_ptr<Link> make_link(const LinkSpec& spec, Endpoint& endpoint, const Nic& nic,
                                const Settings& settings, net::Dialer& dialer);

}  // namespace psbench::transport::verbs
