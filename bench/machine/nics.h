// How a host's network interfaces and RDMA ports are set up.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "psbench/bench/machine/devices.h"
#include "psbench/bench/machine/network.h"
#include "psbench/results/format/document.h"
#include "psbench/transport/gpu/gpu.h"

namespace psbench::bench {

// `root` is where /sys is.

/// Returns the interface itself, or the physical ones under a bond or a VLAN. Only those have a
/// true rate: a veth claims 10 Gbit/s.
std::vector<std::string> hardware_under(const std::string& interface,
                                        const std::filesystem::path& root = "/");

/// Where the transport's NICs and the GPUs are on this machine, and the card under `interface`.
HostDevices locate_devices(const std::vector<transport::Device>& nics,
                           const std::vector<transport::Device>& gpus,
                           const std::string& interface);

/// A key of a NIC's facts that only hardware has.
constexpr const char* kPciFact = "pci";

/// Each NIC's facts, keyed by an interface's name or an RDMA port's, such as "mlx5_0:1".
std::map<std::string, results::Facts> describe_nics(const std::vector<Interface>& interfaces,
                                                    const std::filesystem::path& root = "/");

/// How often each interface and RDMA port has lost its link, keyed as in describe_nics().
results::Counters count_link_downs(const std::filesystem::path& root = "/");

}  // namespace psbench::bench
