// An exported allocation. No IPC event is needed: each end synchronises its own stream before it
// sends the message that lets the other continue.
#include <fmt/format.h>

#include <array>
#include <mutex>

#include "psbench/transport/cuda_ipc/cuda_gpu.h"
#include "psbench/transport/owned.h"
#include "psbench/transport/shm/mapped_link.h"
#include "psbench/transport/traits.h"
#include "psbench/transport/transport.h"

namespace psbench::transport::cuda_ipc {
namespace {

struct Export {
  cudaIpcMemHandle_t handle{};
  std::array<char, 48> uuid{};
};

// Only the base pointer of an allocation can be exported, and every region starts at one.
Export export_region(const Region& region) {
  Export exported;
  check_cuda(cudaIpcGetMemHandle(&exported.handle, region.bytes().data()), "cudaIpcGetMemHandle");
  uuid_of(current_ordinal()).copy(exported.uuid.data(), exported.uuid.size() - 1);
  return exported;
}

[[noreturn]] void throw_no_peer_access(const std::string& peer) {
  throw Error(fmt::format(
      "{} has no peer access to {}; choose GPUs that `nvidia-smi topo -p2p r` shows as OK with "
      "--gpus, or use --transport shm --memory cuda",
      uuid_of(current_ordinal()), peer));
}

// Several links may open the same handle. The driver counts references to it, but if two threads
// open it at once, one of them fails with cudaErrorAlreadyMapped.
std::mutex imports_mutex;

void close_export(void* memory) {
  const std::scoped_lock lock(imports_mutex);
  cudaIpcCloseMemHandle(memory);
}

void* open_export(const Export& exported) {
  // A GPU that CUDA_VISIBLE_DEVICES hides may still open, so only trying can tell.
  const std::string uuid = exported.uuid.data();
  if (const auto peer = ordinal_of(uuid); peer && *peer != current_ordinal()) {
    int reachable = 0;
    check_cuda(cudaDeviceCanAccessPeer(&reachable, current_ordinal(), *peer),
               "cudaDeviceCanAccessPeer");
    if (reachable == 0) throw_no_peer_access(uuid);
  }
  void* memory = nullptr;
  const std::scoped_lock lock(imports_mutex);
  const cudaError_t status =
      cudaIpcOpenMemHandle(&memory, exported.handle, cudaIpcMemLazyEnablePeerAccess);
  if (status == cudaErrorPeerAccessUnsupported) throw_no_peer_access(uuid);
  if (status != cudaSuccess) {
    throw Error(fmt::format(
        "cudaIpcOpenMemHandle: {}; CUDA IPC does not cross MIG instances, nor always containers; "
        "use --transport shm --memory cuda there",
        cudaGetErrorString(status)));
  }
  return memory;
}

class IpcLink final : public shm::MappedLink {
 public:
  IpcLink(const LinkSpec& spec, net::Dialer& dialer, Gpu& gpu, bool copies)
      : MappedLink(spec, dialer, MemoryKind::Cuda), gpu_(gpu) {
    if (copies && !spec.inbox && spec.incoming_extent > 0) slot_ = gpu.allocate(spec.max_payload);
  }

  std::span<const std::byte> borrow() override {
    const auto in_peer = MappedLink::borrow();
    if (!slot_) return in_peer;
    check_bounds({.size = in_peer.size()}, slot_->bytes().size());
    gpu_.copy(slot_->bytes().data(), in_peer.data(), in_peer.size());
    return slot_->bytes().first(in_peer.size());
  }

  [[nodiscard]] Facts facts() const override { return {{kGpuPathFact, "ipc"}}; }

 private:
  void share_region(const Region& region, const FileDescriptor& socket) override {
    const Export exported = export_region(region);
    net::send_all(socket, std::as_bytes(std::span(&exported, 1)), *spec().waiter);
  }

  const std::byte* map_region(const FileDescriptor& socket, std::uint64_t /*offset*/,
                              std::uint64_t /*size*/) override {
    Export exported;
    net::receive_all(socket, std::as_writable_bytes(std::span(&exported, 1)), *spec().waiter);
    peer_region_.reset(static_cast<std::byte*>(open_export(exported)));
    return peer_region_.get();
  }

  void copy(std::byte* to, std::span<const std::byte> from,
            std::span<const std::byte> /*rest*/) override {
    gpu_.copy(to, from.data(), from.size());
  }

  Gpu& gpu_;
  std::unique_ptr<Region> slot_;
  Owned<std::byte, close_export> peer_region_;
};

class IpcEndpoint final : public Endpoint {
 public:
  explicit IpcEndpoint(const Settings& settings)
      : gpu_(*settings.gpu),
        copies_(settings.options.text("cuda-ipc.mode") == "copy"),
        dialer_(net::Address::anonymous_unix(), settings.token) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse /*use*/) override {
    return gpu_.allocate(bytes);
  }
  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return std::make_unique<IpcLink>(spec, dialer_, gpu_, copies_);
  }
  [[nodiscard]] bool lends_senders_memory() const override { return !copies_; }

 private:
  Gpu& gpu_;
  bool copies_;
  net::Dialer dialer_;
};

class IpcTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    return {.name = "cuda-ipc",
            .summary = "GPU memory; the receiver's kernel reads the sender's",
            .options = {{"cuda-ipc.mode",
                         OptionSpec::Kind::Choice,
                         "kernel",
                         "whether to add from the peer's memory, or from a local copy",
                         {"kernel", "copy"}}},
            .auto_chunk = 0,
            .memory = MemorySupport::Gpu,
            .one_host_only = true};
  }

  // A process cannot open its own IPC handle, so the probe only creates one.
  [[nodiscard]] Probe probe(const Settings& settings) const override {
    try {
      export_region(*settings.gpu->allocate(1));
    } catch (const Error& error) {
      throw Unavailable(fmt::format("{}; try --transport shm --memory cuda", error.what()));
    }
    return {.facts = settings.gpu->facts()};
  }

  [[nodiscard]] std::unique_ptr<Endpoint> open(const Settings& settings) const override {
    return std::make_unique<IpcEndpoint>(settings);
  }
};

void describe_traits(Traits& traits) {
  traits.cooperative = true;
  traits.lands_at_destination = true;
  traits.link_bytes = shm::MappedLink::link_bytes;
}

}  // namespace
}  // namespace psbench::transport::cuda_ipc

PSBENCH_TRANSPORT_MODULE(psbench::transport::cuda_ipc::IpcTransport)
PSBENCH_TRANSPORT_TRAITS(psbench::transport::cuda_ipc::describe_traits)
