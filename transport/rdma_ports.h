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

/// The PCI address of the card behind a sysfs folder's `device` link, or "" if there is none.
std::string pci_address_behind(const std::filesystem::path& folder);

/// Whether a list such as "mlx5_0,mlx5_1:2" names this port or its device. "auto" matches all.
bool lists_port(const std::string& list, const std::string& port);

/// Whether a 16-byte GID is an address in this network namespace, on `interface` if that is given.
bool is_own_gid(const void* bytes, const std::string& interface = "");

struct SysfsPort {
  std::filesystem::path folder;

  [[nodiscard]] std::filesystem::path device() const { return folder.parent_path().parent_path(); }
  /// The device and port number, such as "mlx5_0:1".
  [[nodiscard]] std::string name() const;
  /// It is empty for a software device, because the CPU does that device's work, not the card.
  [[nodiscard]] std::string pci_address() const;
  [[nodiscard]] double gbit_per_s() const;
  /// Describes the port's fabric. Ports on different fabrics cannot reach each other; others may.
  [[nodiscard]] std::string fabric() const;

  /// Whether its device file can be opened. In a container, the file may be missing or denied.
  [[nodiscard]] bool can_be_opened() const;
  /// Whether the network interface runs over this port.
  [[nodiscard]] bool carries(const std::string& interface) const;
};

std::vector<SysfsPort> active_rdma_ports();

/// Drops software ports if there is hardware, and then all but the fastest.
void keep_best_ports(std::vector<SysfsPort>& ports);

}  // namespace psbench::transport
