// Linked with the libfabric module's code, this folder offers the NICs in sysfs as a hardware
// provider would, and enforces that provider's rules. The tcp provider carries the data, so no rate
// means anything. The files named are libfabric's, unless they are said to be a driver's.
//
//   PSBENCH_PROVIDER         cxi, efa or verbs
//   PSBENCH_LIBRARY_VERSION  what fi_version() returns, by default 2.5
//   PSBENCH_CXI_DOMAINS      how many domains a process may open on a cxi NIC, by default 255
//   PSBENCH_PROVIDER_LOG     a file that gets a line for each event that a test may look for
#pragma once

#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <string>

#include "psbench/transport/libfabric/handles.h"

namespace personality {

using psbench::transport::libfabric::Info;

// psbench marks the results of a provider with this version as emulated.
constexpr std::uint32_t kEmulated = UINT32_MAX;

inline std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

inline bool plays(const char* provider) { return variable("PSBENCH_PROVIDER") == provider; }

inline std::uint32_t library_version() {
  const std::string text = variable("PSBENCH_LIBRARY_VERSION", "2.5");
  return FI_VERSION(std::stoul(text), std::stoul(text.substr(text.find('.') + 1)));
}

inline void record(const std::string& event) {
  std::ofstream(variable("PSBENCH_PROVIDER_LOG"), std::ios::app) << event + "\n";
}

struct Library {
  std::mutex mutex;
  Info carrier;  // The software provider's offer.
  std::uint32_t api = 0;
  std::uint64_t universe = 0;
  std::map<std::string, std::uint64_t> domains_on;
};

inline Library library;

}  // namespace personality
