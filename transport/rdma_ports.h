// What sysfs says about RDMA ports, for the transports that may use them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace psbench::transport {

/// The number in a sysfs file such as "4: ACTIVE".
int leading_number(const std::filesystem::path& file);

/// Whether the kernel does this RDMA device's work on the CPU, whatever the user has named it.
bool is_software_rdma(const std::string& device);

/// The name of the driver of the card behind a sysfs folder's `device` link, or "".
std::string driver_behind(const std::filesystem::path& folder);

/// The rate that a network interface's sysfs folder states, or 0 if it states none.
double stated_gbit_per_s(const std::filesystem::path& interface);

/// The sysfs folders of the network interfaces on the card behind a folder's `device` link.
std::vector<std::filesystem::path> interfaces_beside(const std::filesystem::path& folder);

/// Slingshot's NICs are no InfiniBand devices, and have this class of their own.
constexpr const char* kCxiClass = "sys/class/cxi";
/// The sysfs folders of all Slingshot NICs. `root` is where /sys is.
std::vector<std::filesystem::path> cxi_nics(const std::filesystem::path& root = "/");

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
  [[nodiscard]] bool is_active() const;
  /// The sysfs folder of its card's network interface, if the port is Ethernet.
  [[nodiscard]] std::optional<std::filesystem::path> ethernet_interface() const;
  /// The best estimate of its rate, for choosing ports and streams.
  [[nodiscard]] double gbit_per_s() const;
  /// Whether gbit_per_s() is the link's real rate, by which a measurement may be judged.
  [[nodiscard]] bool has_true_rate() const;
  /// Describes the port's fabric. Ports on different fabrics cannot reach each other; others may.
  [[nodiscard]] std::string fabric() const;

  /// Whether its device file can be opened. In a container, the file may be missing or denied.
  [[nodiscard]] bool can_be_opened() const;
  /// Whether the network interface runs over this port.
  [[nodiscard]] bool carries(const std::string& interface) const;
};

/// Every port, up or down. `root` is where /sys is.
std::vector<SysfsPort> rdma_ports(const std::filesystem::path& root = "/");
std::vector<SysfsPort> active_rdma_ports();

/// Drops software ports if there is hardware, and then all but the fastest.
void keep_best_ports(std::vector<SysfsPort>& ports);

}  // namespace psbench::transport
