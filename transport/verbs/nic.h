#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <memory>
#include <optional>

#include "psbench/transport/net/socket.h"
#include "psbench/transport/transport.h"
#include "psbench/transport/verbs/ports.h"

namespace psbench::transport::verbs {

using MemoryRegistration = Owned<ibv_mr, ibv_dereg_mr>;
using EventChannel = Owned<rdma_event_channel, rdma_destroy_event_channel>;
using CmId = Owned<rdma_cm_id, rdma_destroy_id>;

CmId make_cm_id(const EventChannel& channel);

/// The open RDMA port of a task, with the protection domain that its links share.
class Nic {
 public:
  Nic(Port port, const Settings& settings);

  [[nodiscard]] const Port& port() const { return port_; }
  [[nodiscard]] const Gid& gid() const { return gid_; }
  [[nodiscard]] std::uint16_t partition() const { return partition_; }
  [[nodiscard]] std::uint16_t partition_key() const { return partition_key_; }
  [[nodiscard]] const ibv_device_attr& limits() const { return limits_; }
  [[nodiscard]] ibv_context* context() const { return domain_->context; }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }
  /// The port's IP address, if connections go through rdma_cm.
  [[nodiscard]] const std::optional<net::Address>& cm_address() const { return cm_address_; }

  [[nodiscard]] MemoryRegistration register_memory(std::span<std::byte> bytes,
                                                   unsigned access) const;
  /// Registers by dma-buf if the drivers support it, and otherwise through nvidia-peermem.
  [[nodiscard]] MemoryRegistration register_gpu_memory(Gpu& gpu, std::span<std::byte> bytes,
                                                       unsigned access);
  [[nodiscard]] Facts facts() const;

 private:
  ibv_context* find_cm_address(const std::string& wanted);

  Port port_;
  Gid gid_;
  std::uint16_t partition_ = 0;
  std::uint16_t partition_key_ = 0;
  // rdma_cm opens devices itself, and keeps one open while an id is bound to it.
  EventChannel cm_channel_;
  CmId cm_anchor_;
  std::optional<net::Address> cm_address_;
  Context own_context_;
  Owned<ibv_pd, ibv_dealloc_pd> domain_;
  ibv_device_attr limits_{};
  std::atomic<const char*> gpu_path_ = nullptr;
};

/// A region that the NIC may access.
class RegisteredRegion final : public Region {
 public:
  RegisteredRegion(std::unique_ptr<Region> memory, MemoryRegistration registration)
      : memory_(std::move(memory)), registration_(std::move(registration)) {}

  [[nodiscard]] std::span<std::byte> bytes() const override { return memory_->bytes(); }
  [[nodiscard]] MemoryKind kind() const override { return memory_->kind(); }

  static const ibv_mr& keys_of(const Region* region) {
    return *dynamic_cast<const RegisteredRegion&>(*region).registration_;
  }

 private:
  std::unique_ptr<Region> memory_;
  MemoryRegistration registration_;
};

}  // namespace psbench::transport::verbs
