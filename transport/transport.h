#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "psbench/transport/gpu/gpu.h"
#include "psbench/transport/link.h"
#include "psbench/transport/options.h"
#include "psbench/transport/region.h"

namespace psbench::transport {

/// Changes whenever a module built against older headers would misbehave.
constexpr int kInterfaceVersion = 3;

struct Settings {
  Options options;
  std::string token;               ///< The run's secret. Peers that lack it get nothing.
  std::string host = "127.0.0.1";  ///< The address at which peers reach this task.
  std::string interface = "lo";    ///< The network interface that has that address.
  bool interface_chosen = false;   ///< The user named the interface, so data must use no other.
  bool one_host = true;            ///< Whether every peer is on this host.
  std::uint16_t port = 0;          ///< Where to listen; 0 picks a free port.
  std::string device;              ///< The probed device that this endpoint is to use, if any.
  Gpu* gpu = nullptr;              ///< The GPU that regions must be on, or null for host memory.
  bool may_spin = false;
  std::uint64_t cache_bytes = 0;  ///< The size of one core's L2 cache, or 0 if that is unknown.
  /// What the tasks on this machine share. Containers may hide either from each other.
  bool shares_dev_shm = true;
  bool reaches_peer_processes = true;  ///< Whether /proc/PID/fd and process_vm_readv reach them.

  [[nodiscard]] bool is_local_run() const { return one_host && host == "127.0.0.1"; }
};

/// One task's use of a transport on one device. A task whose streams spread over several devices
/// has an endpoint for each. It outlives its regions and links. Any thread may call it.
class Endpoint {
 public:
  Endpoint() = default;
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() = default;

  /// Called on the pinned thread that will use the memory, which decides its NUMA node.
  virtual std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse use) = 0;

  /// Makes one end of a link, without waiting for the other.
  virtual std::unique_ptr<Link> make_link(const LinkSpec& spec) = 0;

  /// Whether borrow() returns the sender's own memory, so that receiving into an inbox is only a
  /// copy by the receiver. psbench may then make that copy itself, and verify in the same pass.
  [[nodiscard]] virtual bool lends_senders_memory() const { return false; }
};

enum class MemorySupport : std::uint8_t {
  Host,  ///< psbench stages GPU memory for it, and never gives it a Gpu.
  Both,
  Gpu,
};

struct Description {
  std::string name;
  std::string summary;
  std::vector<OptionSpec> options;
  std::uint64_t auto_chunk = 0;  ///< Bytes for `--chunk auto`; 0 is a whole shard.
  MemorySupport memory = MemorySupport::Host;
  bool one_host_only = false;
  /// The number of streams that its streams_option() means by "auto", if the shards are large.
  std::uint32_t auto_streams = 1;
};

struct Probe {
  Facts facts;
  std::vector<Device> devices;      ///< The usable devices, if the choice among them matters.
  std::uint64_t dev_shm_bytes = 0;  ///< The room that each end of a link must have in /dev/shm.
};

class Transport {
 public:
  virtual ~Transport() = default;

  /// This must not touch any device: the coordinator calls it to check the user's options.
  [[nodiscard]] virtual Description describe() const = 0;

  /// Tests the transport as far as it can without a peer. Throws Unavailable if it cannot run here.
  [[nodiscard]] virtual Probe probe(const Settings& settings) const = 0;

  [[nodiscard]] virtual std::unique_ptr<Endpoint> open(const Settings& settings) const = 0;
};

}  // namespace psbench::transport

/// Makes a shared object named psbench-<name>.so a transport module.
#define PSBENCH_TRANSPORT_MODULE(TransportClass)                                               \
  extern "C" int psbench_interface_version() { return psbench::transport::kInterfaceVersion; } \
  extern "C" const psbench::transport::Transport* psbench_transport(                           \
      psbench::transport::SchedulerLookup lookup) {                                            \
    psbench::transport::set_scheduler_lookup(lookup);                                          \
    static const TransportClass instance;                                                      \
    return &instance;                                                                          \
  }
