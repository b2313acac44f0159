// Reads the cumulative counters of interfaces and RDMA ports. They include other programs' traffic.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "psbench/base/fields.h"
#include "psbench/results/format/counters.h"

namespace psbench::bench {

struct NicNames {
  std::set<std::string> interfaces;
  std::set<std::string> rdma_ports;  ///< Such as "mlx5_0:1".
  PSBENCH_FIELDS(interfaces, rdma_ports)
};

/// The "net/" and "rdma/" counters. `root` is where /proc and /sys are.
results::Counters nic_counters(const NicNames& nics, const std::filesystem::path& root = "/");

}  // namespace psbench::bench
