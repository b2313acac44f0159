#pragma once

#include <memory>

#include "psbench/transport/transport.h"

namespace psbench::transport {

/// Carries GPU memory over a transport that supports only host memory, by staging each link's
/// windows in pinned buffers. The copy of one chunk overlaps the transfer of another.
std::unique_ptr<Endpoint> open_staged(const Transport& transport, const Settings& settings);

/// Calls open_staged() for GPU memory on a host-only transport, and otherwise transport.open().
std::unique_ptr<Endpoint> open_endpoint(const Transport& transport, const Settings& settings);

}  // namespace psbench::transport
