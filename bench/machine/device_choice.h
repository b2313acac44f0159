// Which task takes which GPU and NIC. These functions see only descriptions.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "psbench/bench/machine/devices.h"

namespace psbench::bench {

/// What one task needs, and may choose from.
struct DeviceDemand {
  const HostDevices* devices = nullptr;
  const std::vector<int>* cpus = nullptr;  ///< Those that it may run on.
  bool on_gpu = false;
  std::optional<std::size_t> gpu;  ///< These two are by position, if they are decided already.
  std::optional<std::size_t> nic;
};

/// For all tasks of one machine. Each takes the least used GPU, beside its CPUs if there is a
/// choice. It then takes the least used of the NICs that are nearest to that GPU, or without one,
/// of those beside its CPUs.
std::vector<TaskDevices> choose_devices(const std::vector<DeviceDemand>& demands);

/// Leaves the hosts only the NICs of one fabric: that which gives the worst-off host the most.
/// Changes nothing if they have none in common.
void keep_common_fabric(const std::vector<HostDevices*>& hosts);

/// The streams that each of `flows` through this NIC needs to fill its port, but at most `cores`.
std::uint32_t streams_to_fill(const HostDevice& nic, std::uint32_t flows, std::uint32_t cores);

}  // namespace psbench::bench
