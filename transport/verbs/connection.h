// The two ways to connect a queue pair: directly, or through rdma_cm.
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
  std::uint32_t max_requests = 0;  ///< The most work requests in one queue.
  std::uint16_t lid = 0;
  std::uint16_t partition_key = 0;  ///< It is 0 where rdma_cm chooses the partition.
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
  std::function<void(Queues&)> on_queues_created;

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

/// The members are declared in the order that makes their destruction safe.
struct Connection {
  EventChannel cm_channel;
  CmId cm_id;
  std::unique_ptr<Queues> queues;
  bool agreed_on_ece = false;
};

// The number of retransmissions of a lost packet. rxe treats 7 as unlimited.
constexpr std::uint8_t kRetries = 6;
// 7 means unlimited RNR retries. None should occur: credits keep a receive posted for every send.
constexpr std::uint8_t kReceiverNotReadyRetries = 7;

/// Connects by LID or GID. This needs no IP address, so InfiniBand works without IPoIB.
std::unique_ptr<Connection> connect_directly(const ConnectionRequest& request);

/// Connects through rdma_cm, which iWARP requires.
std::unique_ptr<Connection> connect_by_cm(const ConnectionRequest& request,
                                          const net::Address& local);

}  // namespace psbench::transport::verbs
