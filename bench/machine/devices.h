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
  std::string pci_address;  ///< Empty for a software device, which has no place either.
  std::vector<int> cpus_near;
  std::vector<std::string> bridges;  ///< Those above it, from its host bridge down.
  std::string fabric;                ///< NICs that differ in this cannot reach each other.
  double gbit_per_s = 0;             ///< Of a NIC's port, if that is known.
  PSBENCH_FIELDS(name, pci_address, cpus_near, bridges, fabric, gbit_per_s)

  [[nodiscard]] bool is_beside(const std::vector<int>& cpus) const;
  /// "mlx5_0" for the port "mlx5_0:1".
  [[nodiscard]] std::string card() const { return name.substr(0, name.find(':')); }
};

/// What a job may use on one host.
struct HostDevices {
  std::vector<HostDevice> nics;  ///< The transport's own.
  std::vector<HostDevice> gpus;
  std::optional<HostDevice> interface;  ///< The card under the data network, if it has one.
  PSBENCH_FIELDS(nics, gpus, interface)
};

/// Nameless where the task needs none.
struct TaskDevices {
  HostDevice nic;
  HostDevice gpu;
  bool drives_nic = false;  ///< Or else the NIC is the kernel's interface.
  PSBENCH_FIELDS(nic, gpu, drives_nic)

  /// Those beside its GPU, or else beside its NIC.
  [[nodiscard]] const std::vector<int>& cpus_near() const {
    return gpu.cpus_near.empty() ? nic.cpus_near : gpu.cpus_near;
  }
};

/// What lies between two devices, from the least to the most, as `nvidia-smi topo` names it.
enum class PciPath : std::uint8_t {
  Pix,   ///< One PCIe switch.
  Pxb,   ///< Several switches.
  Phb,   ///< A host bridge, which is part of the CPU.
  Node,  ///< Two host bridges of one NUMA node.
  Sys,   ///< The link between NUMA nodes.
  Unknown,
};

PciPath path_between(const HostDevice& one, const HostDevice& other);
/// Such as "PIX"; nothing if it is unknown.
std::optional<std::string> name_of(PciPath path);

}  // namespace psbench::bench
