#pragma once

#include <ucp/api/ucp.h>

#include <memory>
#include <string>

#include "psbench/transport/owned.h"
#include "psbench/transport/transport.h"
#include "psbench/transport/ucx/environment.h"

namespace psbench::transport::ucx {

enum class Mode : std::uint8_t { ActiveMessage, Tag, Rma, Put, Mapped };

/// Throws Error unless the status is UCS_OK. The call may have needed `shared_bytes` of /dev/shm.
void check(ucs_status_t status, const char* call, std::uint64_t shared_bytes = 0);

/// The RDMA ports that are divided among the tasks, one each. The list is empty if the user has
/// listed the devices, or ruled out the RDMA lanes.
std::vector<Device> assignable_ports(const Settings& settings);

/// The type is always passed to UCX, whose hooks may miss a static CUDA runtime's allocations.
inline ucs_memory_type_t memory_type_of(const Region& region) {
  return region.kind() == MemoryKind::Cuda ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST;
}

/// A process's UCP context, configured by the options and the user's UCX_ variables.
class Context {
 public:
  explicit Context(const Settings& settings);

  [[nodiscard]] ucp_context_h get() const { return context_.get(); }
  [[nodiscard]] Mode mode() const { return mode_; }
  [[nodiscard]] bool wants_dev_shm() const { return wants_dev_shm_; }
  /// Call this after creating a worker: only then is it known which variables UCX uses.
  [[nodiscard]] Facts facts() const;

 private:
  Mode mode_;
  bool wants_dev_shm_ = false;
  Facts facts_;
  Owned<ucp_context, ucp_cleanup> context_;
};

/// Memory that is registered with every lane.
class MappedRegion final : public Region {
 public:
  /// Registers the given memory.
  MappedRegion(const Context& context, std::unique_ptr<Region> memory);
  /// Has UCX allocate the memory, because its shared-memory lanes can reach no other.
  MappedRegion(const Context& context, std::uint64_t bytes);
  ~MappedRegion() override;

  [[nodiscard]] std::span<std::byte> bytes() const override { return bytes_; }
  [[nodiscard]] MemoryKind kind() const override {
    return memory_ ? memory_->kind() : MemoryKind::Host;
  }

  [[nodiscard]] ucp_mem_h handle() const { return handle_; }
  /// The remote key, for the peer's ucp_ep_rkey_unpack().
  [[nodiscard]] std::string packed_key() const;

  static const MappedRegion& of(const Region* region) {
    return dynamic_cast<const MappedRegion&>(*region);
  }

 private:
  ucp_context_h context_;
  std::unique_ptr<Region> memory_;
  ucp_mem_h handle_ = nullptr;
  std::span<std::byte> bytes_;
};

}  // namespace psbench::transport::ucx
