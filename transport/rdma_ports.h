// What sysfs says about RDMA ports, for the transports that may use them.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace psbench::transport {

/// The number in a sysfs file such as "4: ACTIVE".
inline int leading_number(const std::filesystem::path& file) {
  int number = 0;
  std::ifstream(file) >> number;
  return number;
}

struct SysfsPort {
  std::filesystem::path folder;

  [[nodiscard]] std::filesystem::path device() const { return folder.parent_path().parent_path(); }

  /// Whether it is under this network interface.
  [[nodiscard]] bool carries(const std::string& interface) const {
    namespace fs = std::filesystem;
    std::error_code absent;
    // RoCE's GIDs name their interfaces.
    for (const fs::path& gid : fs::directory_iterator(folder / "gid_attrs/ndevs", absent)) {
      if (std::string name; std::ifstream(gid) >> name && name == interface) return true;
    }
    const fs::path net = fs::path("/sys/class/net") / interface;
    // A bond, or a VLAN.
    for (const fs::path& entry : fs::directory_iterator(net, absent)) {
      const std::string name = entry.filename();
      if (name.starts_with("lower_") && carries(name.substr(name.find('_') + 1))) return true;
    }
    return fs::exists(net / "device/infiniband" / device().filename(), absent) &&
           folder.filename() == std::to_string(leading_number(net / "dev_port") + 1);
  }
};

inline std::vector<SysfsPort> active_rdma_ports() {
  namespace fs = std::filesystem;
  constexpr int kActive = 4;
  std::vector<SysfsPort> ports;
  std::error_code absent;
  for (const fs::path& device : fs::directory_iterator("/sys/class/infiniband", absent)) {
    for (const fs::path& port : fs::directory_iterator(device / "ports", absent)) {
      if (leading_number(port / "state") == kActive) ports.push_back({port});
    }
  }
  return ports;
}

}  // namespace psbench::transport
