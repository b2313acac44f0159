#pragma once

#include <memory>

#include "psbench/transport/transport.h"

namespace psbench::transport {

/// Carries GPU memory over a transport that knows host memory only, by way of pinned copies of
/// each link's windows. The copy of one chunk overlaps the transfer of another.
std::unique_ptr<Endpoint> open_staged(const Transport& transport, const Settings& settings);

/// transport.open(), or open_staged() where the settings need that.
std::unique_ptr<Endpoint> open_endpoint(const Transport& transport, const Settings& settings);

}  // namespace psbench::transport
