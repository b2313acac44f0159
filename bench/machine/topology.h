#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "psbench/bench/machine/devices.h"

struct hwloc_topology;

namespace psbench::bench {

/// A hardware thread. All numbers but `core` are the operating system's.
struct Cpu {
  int id = 0;
  int core = 0;
  int node = 0;
};

class Topology {
 public:
  /// This machine, as far as the cpuset and this process's affinity allow.
  static Topology here();
  /// All of this machine, with its PCI tree, which takes longer to find out.
  static Topology with_devices();
  /// Another machine, from what `lstopo --of xml` wrote there. Throws FileError.
  static Topology from_file(const std::string& name);
  /// A machine in hwloc's synthetic notation, limited to a CPU list unless that is empty.
  static Topology synthetic(const std::string& description, const std::string& allowed = "");

  /// Neighbours in the hardware are neighbours here.
  [[nodiscard]] std::vector<Cpu> cpus() const;
  [[nodiscard]] std::string cpu_model() const;

  /// With no place, unless the PCI tree has that address.
  [[nodiscard]] HostDevice locate(const std::string& name, const std::string& pci_address) const;
  /// These three are for a machine from a file: its CUDA devices, its active RDMA ports, and its
  /// network interfaces. A NIC's rate is that of its PCIe link, since hwloc records no other.
  [[nodiscard]] std::vector<HostDevice> gpus() const;
  [[nodiscard]] std::vector<HostDevice> rdma_ports() const;
  [[nodiscard]] std::vector<HostDevice> interfaces() const;

  /// Binds the calling thread, and the threads that it starts later.
  void bind_thread(const std::vector<int>& cpus) const;
  /// Has the calling thread's new pages placed on a node. False if the system refuses.
  [[nodiscard]] bool bind_memory(int node) const;

  /// The calling thread's CPUs, as the kernel reports them.
  [[nodiscard]] std::vector<int> thread_binding() const;
  /// The nodes that hold the memory, by a sample of its pages. Empty if the system won't tell.
  [[nodiscard]] std::vector<int> nodes_holding(std::span<const std::byte> memory) const;

 private:
  struct Destroy {
    void operator()(hwloc_topology* topology) const;
  };

  Topology();
  void keep_devices();
  void require_real() const;

  std::unique_ptr<hwloc_topology, Destroy> topology_;
};

std::string hwloc_version();

}  // namespace psbench::bench
