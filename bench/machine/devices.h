// A host's NICs and GPUs, and where they sit in its PCI tree.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/base/fields.h"

namespace psbench::bench {

struct HostDevice {
  std::string name;
  std::string pci_address;  ///< It is empty for a software device, which has no locality either.
  std::vector<int> cpus_near;
  std::vector<std::string> bridges;  ///< The PCI bridges above it, from its host bridge down.
  std::string fabric;                ///< NICs on different fabrics cannot reach each other.
  double gbit_per_s = 0;             ///< The rate of a NIC's port, or 0 if it is unknown.
  PSBENCH_FIELDS(name, pci_address, cpus_near, bridges, fabric, gbit_per_s)

  [[nodiscard]] bool is_beside(const std::vector<int>& cpus) const;
  /// The device's name, such as "mlx5_0" for the port "mlx5_0:1".
  [[nodiscard]] std::string card() const { return name.substr(0, name.find(':')); }
};

/// What a job may use on one host.
struct HostDevices {
  std::vector<HostDevice> nics;  ///< The NICs that the transport drives directly.
  std::vector<HostDevice> gpus;
  std::optional<HostDevice> interface;  ///< The card under the data interface, if there is one.
  PSBENCH_FIELDS(nics, gpus, interface)
};

/// A task's devices. A device that the task does not need has no name.
struct TaskDevices {
  HostDevice nic;
  HostDevice gpu;
  bool drives_nic = false;  ///< If false, `nic` is the kernel's network interface.
  PSBENCH_FIELDS(nic, gpu, drives_nic)

  /// The CPUs local to its GPU or, without any, to its NIC.
  [[nodiscard]] const std::vector<int>& cpus_near() const {
    return gpu.cpus_near.empty() ? nic.cpus_near : gpu.cpus_near;
  }
};

/// The PCI path between two devices, from nearest to farthest, as `nvidia-smi topo` names it.
enum class PciPath : std::uint8_t {
  Pix,   ///< One PCIe switch.
  Pxb,   ///< Several switches.
  Phb,   ///< A host bridge, which is part of the CPU.
  Node,  ///< Two host bridges of one NUMA node.
  Sys,   ///< The link between NUMA nodes.
  Unknown,
};

PciPath path_between(const HostDevice& one, const HostDevice& other);
/// Returns a name such as "PIX", or nothing for an unknown path.
std::optional<std::string> name_of(PciPath path);

}  // namespace psbench::bench
