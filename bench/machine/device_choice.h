// Assigns GPUs and NICs to tasks. These functions use only descriptions, and open no device.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "psbench/bench/machine/devices.h"

namespace psbench::bench {

/// What one task needs, and may choose from.
struct DeviceDemand {
  const HostDevices* devices = nullptr;
  const std::vector<int>* cpus = nullptr;  ///< The CPUs that it may run on.
  bool on_gpu = false;
  std::optional<std::size_t> gpu;  ///< `gpu` and `nic` are indices, if they are already chosen.
  std::optional<std::size_t> nic;
};

/// Chooses for all tasks of one machine. Each takes the least used GPU, preferring one local to its
/// CPUs. It then takes the least used of the NICs that are nearest to that GPU or, without a GPU,
/// of those local to its CPUs.
std::vector<TaskDevices> choose_devices(const std::vector<DeviceDemand>& demands);

/// Keeps only the NICs of one fabric: the one that gives the slowest host the highest total rate.
/// It changes nothing if the hosts have no fabric in common.
void keep_common_fabric(const std::vector<HostDevices*>& hosts);

/// The streams that each of `flows` through this NIC needs to fill its port, but at most `cores`.
std::uint32_t streams_to_fill(const HostDevice& nic, std::uint32_t flows, std::uint32_t cores);

}  // namespace psbench::bench
