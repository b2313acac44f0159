#include "psbench/bench/affinity/topology.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>

#include "psbench/transport/error.h"
#include "psbench/transport/options.h"

namespace psbench::bench {
namespace {

using transport::check_errno;

class Bitmap {
 public:
  explicit Bitmap(const std::vector<int>& bits = {})
      : bitmap_(hwloc_bitmap_alloc(), hwloc_bitmap_free) {
    if (!bitmap_) throw std::bad_alloc();
    for (const int bit : bits) hwloc_bitmap_set(get(), bit);
  }

  [[nodiscard]] hwloc_bitmap_t get() const { return bitmap_.get(); }

  [[nodiscard]] std::vector<int> bits() const {
    std::vector<int> bits;
    for (int bit = hwloc_bitmap_first(get()); bit >= 0; bit = hwloc_bitmap_next(get(), bit)) {
      bits.push_back(bit);
    }
    return bits;
  }

 private:
  std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> bitmap_;
};

}  // namespace

void Topology::Destroy::operator()(hwloc_topology* topology) const {
  hwloc_topology_destroy(topology);
}

Topology::Topology() {
  // Its plug-ins, which come with Open MPI, probe X displays and OpenCL and read a large table of
  // PCI names in every task. sysfs has all that is needed here.
  ::setenv("HWLOC_PLUGINS_PATH", "/dev/null", 0);
  hwloc_topology_t topology = nullptr;
  check_errno(hwloc_topology_init(&topology), "hwloc_topology_init");
  topology_.reset(topology);
}

Topology Topology::here(bool devices) {
  Topology machine;
  hwloc_topology_t topology = machine.topology_.get();
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (devices)
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  check_errno(hwloc_topology_load(topology), "hwloc_topology_load");
  if (hwloc_topology_is_thissystem(topology) != 0) {
    check_errno(hwloc_topology_restrict(topology, Bitmap(machine.thread_binding()).get(), 0),
                "hwloc_topology_restrict");
  }
  return machine;
}

Topology Topology::synthetic(const std::string& description, const std::string& allowed) {
  Topology machine;
  hwloc_topology_t topology = machine.topology_.get();
  check_errno(hwloc_topology_set_synthetic(topology, description.c_str()), "synthetic topology");
  check_errno(hwloc_topology_load(topology), "hwloc_topology_load");
  if (const auto cpus = parse_cpu_list(allowed)) {
    check_errno(hwloc_topology_restrict(topology, Bitmap(*cpus).get(), 0),
                "hwloc_topology_restrict");
  }
  return machine;
}

std::vector<Cpu> Topology::cpus() const {
  std::vector<Cpu> cpus;
  hwloc_obj_t unit = nullptr;
  while ((unit = hwloc_get_next_obj_by_type(topology_.get(), HWLOC_OBJ_PU, unit)) != nullptr) {
    const hwloc_obj* core = hwloc_get_ancestor_obj_by_type(topology_.get(), HWLOC_OBJ_CORE, unit);
    cpus.push_back({.id = static_cast<int>(unit->os_index),
                    .core = static_cast<int>((core != nullptr ? core : unit)->logical_index),
                    .node = hwloc_bitmap_first(unit->nodeset)});
  }
  return cpus;
}

std::string Topology::cpu_model() const {
  hwloc_obj_t package = hwloc_get_obj_by_type(topology_.get(), HWLOC_OBJ_PACKAGE, 0);
  const char* model =
      package != nullptr ? hwloc_obj_get_info_by_name(package, "CPUModel") : nullptr;
  return model != nullptr ? model : "unknown";
}

std::vector<int> Topology::cpus_near(const std::string& pci_address) const {
  hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(topology_.get(), pci_address.c_str());
  if (device == nullptr) return {};
  const Bitmap near;
  hwloc_bitmap_copy(near.get(), hwloc_get_non_io_ancestor_obj(topology_.get(), device)->cpuset);
  return near.bits();
}

void Topology::require_real() const {
  if (hwloc_topology_is_thissystem(topology_.get()) == 0) {
    throw std::runtime_error(
        "hwloc describes another machine, so binding would have no effect; "
        "unset HWLOC_SYNTHETIC and HWLOC_XMLFILE");
  }
}

void Topology::bind_thread(const std::vector<int>& cpus) const {
  require_real();
  if (hwloc_set_cpubind(topology_.get(), Bitmap(cpus).get(), HWLOC_CPUBIND_THREAD) != 0) {
    throw std::runtime_error(fmt::format("cannot bind to CPU {}: {}; use --pin none",
                                         fmt::join(cpus, ","), transport::errno_text()));
  }
}

bool Topology::bind_memory(int node) const {
  require_real();
  return node >= 0 && hwloc_set_membind(topology_.get(), Bitmap({node}).get(), HWLOC_MEMBIND_BIND,
                                        HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) == 0;
}

std::vector<int> Topology::thread_binding() const {
  require_real();
  const Bitmap bound;
  check_errno(hwloc_get_cpubind(topology_.get(), bound.get(), HWLOC_CPUBIND_THREAD),
              "hwloc_get_cpubind");
  return bound.bits();
}

std::vector<int> Topology::nodes_holding(std::span<const std::byte> memory) const {
  constexpr std::size_t kSamples = 64;
  std::set<int> nodes;
  for (std::size_t at = 0; at < memory.size();
       at += std::max<std::size_t>(memory.size() / kSamples, 4096)) {
    const Bitmap found;
    if (hwloc_get_area_memlocation(topology_.get(), &memory[at], 1, found.get(),
                                   HWLOC_MEMBIND_BYNODESET) != 0) {
      return {};
    }
    for (const int node : found.bits()) nodes.insert(node);
  }
  return {nodes.begin(), nodes.end()};
}

std::optional<std::vector<int>> parse_cpu_list(const std::string& text) {
  // hwloc's own parser takes "1-" for an endless list, and "010" for eight.
  constexpr std::uint64_t kMostCpus = 1 << 16;
  std::set<int> cpus;
  std::istringstream items(text + ",");
  for (std::string item; std::getline(items, item, ',');) {
    const std::size_t dash = item.find('-');
    const auto first = transport::parse_count(item.substr(0, dash));
    const auto last =
        dash == std::string::npos ? first : transport::parse_count(item.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= kMostCpus) return std::nullopt;
    for (std::uint64_t cpu = *first; cpu <= *last; ++cpu) cpus.insert(static_cast<int>(cpu));
  }
  return std::vector<int>(cpus.begin(), cpus.end());
}

std::string hwloc_version() { return HWLOC_VERSION; }

}  // namespace psbench::bench
