#include "psbench/bench/machine/device_choice.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

namespace psbench::bench {
namespace {

// Uses are keyed by name and PCI address: ranks may see different devices, and namespaces may give
// different devices the same name.
using Uses = std::map<std::pair<std::string, std::string>, std::uint32_t>;

std::uint32_t& uses_of(const HostDevice& device, Uses& uses) {
  return uses[{device.name, device.pci_address}];
}

template <class Rank>
const HostDevice& take_device(const std::vector<HostDevice>& devices,
                              std::optional<std::size_t> decided, Uses& uses, Rank rank) {
  const HostDevice& best =
      decided ? devices.at(*decided)
              : *std::min_element(devices.begin(), devices.end(),
                                  [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  ++uses_of(best, uses);
  return best;
}

}  // namespace

std::vector<TaskDevices> choose_devices(const std::vector<DeviceDemand>& demands) {
  Uses uses;
  std::vector<TaskDevices> all;
  for (const DeviceDemand& demand : demands) {
    const auto& [nics, gpus, interface] = *demand.devices;
    TaskDevices& chosen = all.emplace_back();
    if (demand.on_gpu && !gpus.empty()) {
      chosen.gpu = take_device(gpus, demand.gpu, uses, [&](const HostDevice& gpu) {
        return std::pair(uses_of(gpu, uses), !gpu.is_beside(*demand.cpus));
      });
    }
    chosen.drives_nic = !nics.empty();
    if (nics.empty()) {
      chosen.nic = interface.value_or(HostDevice{});
      continue;
    }
    chosen.nic = take_device(nics, demand.nic, uses, [&](const HostDevice& nic) {
      return std::tuple(path_between(chosen.gpu, nic), !nic.is_beside(*demand.cpus),
                        uses_of(nic, uses), nic.pci_address);
    });
  }
  return all;
}

void keep_common_fabric(const std::vector<HostDevices*>& hosts) {
  // A port whose rate is unknown still counts.
  const auto least_on = [&](const std::string& fabric) {
    double least = HUGE_VAL;
    for (const HostDevices* host : hosts) {
      double sum = 0;
      for (const HostDevice& nic : host->nics)
        sum += nic.fabric == fabric ? std::max(1.0, nic.gbit_per_s) : 0;
      if (!host->nics.empty()) least = std::min(least, sum);
    }
    return least;
  };
  const auto first = std::find_if(hosts.begin(), hosts.end(),
                                  [](const HostDevices* host) { return !host->nics.empty(); });
  if (first == hosts.end()) return;
  const std::string best = std::max_element((*first)->nics.begin(), (*first)->nics.end(),
                                            [&](const auto& a, const auto& b) {
                                              return least_on(a.fabric) < least_on(b.fabric);
                                            })
                               ->fabric;
  if (least_on(best) == 0) return;
  for (HostDevices* host : hosts)
    std::erase_if(host->nics, [&](const HostDevice& nic) { return nic.fabric != best; });
}

std::uint32_t streams_to_fill(const HostDevice& nic, std::uint32_t flows, std::uint32_t cores) {
  // One core reduces 5 to 15 GB/s.
  constexpr double kGbitForAStream = 50;
  const double wanted = std::ceil(nic.gbit_per_s / kGbitForAStream / flows);
  return std::max(1U, std::min(static_cast<std::uint32_t>(wanted), cores));
}

}  // namespace psbench::bench
