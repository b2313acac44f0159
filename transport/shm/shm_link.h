#pragma once

#include <memory>

#include "psbench/transport/net/dialer.h"

namespace psbench::transport::shm {

/// A link whose receiver maps the sender's outbox, which must lie in a SharedRegion.
std::unique_ptr<Link> make_link(const LinkSpec& spec, net::Dialer& dialer);

}  // namespace psbench::transport::shm
