#pragma once

#include <memory>

#include "psbench/transport/net/dialer.h"
#include "psbench/transport/options.h"

namespace psbench::transport::tcp {

/// A link over one socket, on which each Message is followed by its payload.
std::unique_ptr<Link> make_link(const LinkSpec& spec, const Options& options, net::Dialer& dialer);

}  // namespace psbench::transport::tcp
