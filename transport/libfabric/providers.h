// Chooses a provider, and one of its NICs.
#pragma once

#include <memory>
#include <vector>

#include "psbench/transport/libfabric/handles.h"
#include "psbench/transport/transport.h"

namespace psbench::transport::libfabric {

constexpr const char* kVariablePrefix = "FI_";

/// A way to reach peers: a provider on one NIC or interface.
struct Offer {
  std::shared_ptr<fi_info> info;

  /// Such as "verbs;ofi_rxm".
  [[nodiscard]] std::string provider() const { return info->fabric_attr->prov_name; }
  /// The provider without the layers above it.
  [[nodiscard]] std::string core() const { return provider().substr(0, provider().find(';')); }
  /// An RDMA port, as "mlx5_0:1", or another NIC, as "cxi0". Nameless for sockets and memory.
  [[nodiscard]] Device nic() const;
  /// Whether a queue's size counts operations. EFA's counts packets, and a small one stalls it.
  [[nodiscard]] bool takes_small_queues() const;
};

/// What an endpoint takes, by the value of libfabric.provider.
std::uint64_t endpoint_bytes(const std::string& provider, bool one_host, bool has_rdma);

/// The best provider that the options allow, once for each of its best NICs. If `for_gpu`, it must
/// also take GPU memory. Throws Unavailable if there is none.
std::vector<Offer> find_offers(const Settings& settings, bool for_gpu);

}  // namespace psbench::transport::libfabric
