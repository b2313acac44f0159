// The two ways to connect a pair of queues.
#pragma once

#include <functional>
#include <memory>

#include "psbench/transport/verbs/queues.h"

namespace psbench::transport::verbs {

/// What the ends tell each other about their ports.
struct PortInfo {
  ibv_gid gid{};
  std::uint32_t gid_type = 0;
  std::uint32_t max_message = 0;
  std::uint32_t max_requests = 0;  ///< In one queue.
  std::uint16_t lid = 0;
  std::uint16_t partition_key = 0;  ///< 0 where rdma_cm chooses it.
  std::uint8_t mtu = 0;
  std::uint8_t reads_issued = 0;
  std::uint8_t reads_served = 0;
  Fabric fabric = Fabric::InfiniBand;
  bool needs_grh = false;
};

struct ConnectionRequest {
  const Nic& nic;
  const Settings& settings;
  const LinkSpec& spec;
  const FileDescriptor& side_channel;
  PortInfo own;
  PortInfo peer;
  QueueSizes sizes;
  std::string path;  ///< Names both ends, for errors.
  /// Called as soon as receives can be posted, which is before the peer can send.
  std::function<void(Queues&)> post_receives;

  [[nodiscard]] std::uint8_t timeout_exponent() const {
    return static_cast<std::uint8_t>(settings.options.number("verbs.timeout").value_or(0));
  }
  [[nodiscard]] std::uint8_t reads_out() const {
    return std::min(own.reads_issued, peer.reads_served);
  }
  [[nodiscard]] std::uint8_t reads_in() const {
    return std::min(own.reads_served, peer.reads_issued);
  }
};

/// In the order that lets them be destroyed.
struct Connection {
  EventChannel cm_channel;
  CmId cm_id;
  std::unique_ptr<Queues> queues;
  bool agreed_on_ece = false;
};

// A lost packet is resent so many times. rxe takes 7 to mean for ever.
constexpr std::uint8_t kRetries = 6;
// Unlimited. Credits keep a receive posted for every send, so none should be needed.
constexpr std::uint8_t kReceiverNotReadyRetries = 7;

/// By LID or GID. It needs no IP address, so InfiniBand works without IPoIB.
std::unique_ptr<Connection> connect_directly(const ConnectionRequest& request);

/// Through rdma_cm, which iWARP requires.
std::unique_ptr<Connection> connect_by_cm(const ConnectionRequest& request,
                                          const net::Address& local);

}  // namespace psbench::transport::verbs
