#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace psbench::transport {

/// Whether the kernel does this RDMA device's work on the CPU, whatever the user has named it.
inline bool is_software_rdma(const std::string& device) {
  const std::filesystem::path folder = "/sys/class/infiniband/" + device;
  std::error_code absent;
  // Soft-RoCE alone has a `parent` file.
  std::string description;
  std::getline(std::ifstream(folder / "node_desc"), description);
  return std::filesystem::exists(folder / "parent", absent) ||
         description.starts_with("Software iWARP");
}

}  // namespace psbench::transport
