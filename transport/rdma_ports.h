// What sysfs says about RDMA ports, for the transports that may use them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace psbench::transport {

/// The number in a sysfs file such as "4: ACTIVE".
int leading_number(const std::filesystem::path& file);

/// Whether the kernel does this RDMA device's work on the CPU, whatever the user has named it.
bool is_software_rdma(const std::string& device);

/// Of the card behind a sysfs folder that has a `device` link. Empty if there is none.
std::string pci_address_behind(const std::filesystem::path& folder);

/// Whether a list such as "mlx5_0,mlx5_1:2" has this port, or its device. "auto" has all.
bool lists_port(const std::string& list, const std::string& port);

/// Whether the 16 bytes of a GID are an address in this network namespace, of this interface if one
/// is named.
bool is_own_gid(const void* bytes, const std::string& interface = "");

struct SysfsPort {
  std::filesystem::path folder;

  [[nodiscard]] std::filesystem::path device() const { return folder.parent_path().parent_path(); }
  /// "mlx5_0:1".
  [[nodiscard]] std::string name() const;
  /// Empty for a software device, whose work the CPU does whatever card lies under it.
  [[nodiscard]] std::string pci_address() const;
  [[nodiscard]] double gbit_per_s() const;
  /// Ports that differ in this cannot reach each other. Others may.
  [[nodiscard]] std::string fabric() const;

  /// False if its device file is missing or denied, as in a container that was not given it.
  [[nodiscard]] bool can_be_opened() const;
  /// Whether it is under this network interface.
  [[nodiscard]] bool carries(const std::string& interface) const;
};

std::vector<SysfsPort> active_rdma_ports();

/// Drops software ports if there is hardware, and then all but the fastest.
void keep_best_ports(std::vector<SysfsPort>& ports);

}  // namespace psbench::transport
