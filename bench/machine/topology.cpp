#include "psbench/bench/machine/topology.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <hwloc.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <cstdlib>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/base/text_file.h"
#include "psbench/base/units.h"
#include "psbench/transport/error.h"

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
  // hwloc's plug-ins, which come with Open MPI, would probe X displays and OpenCL and read a large
  // table of PCI names in every task. sysfs has all that is needed here.
  ::setenv("HWLOC_PLUGINS_PATH", "/dev/null", 0);
  hwloc_topology_t topology = nullptr;
  check_errno(hwloc_topology_init(&topology), "hwloc_topology_init");
  topology_.reset(topology);
}

Topology Topology::here() {
  Topology machine;
  hwloc_topology_t topology = machine.topology_.get();
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  check_errno(hwloc_topology_load(topology), "hwloc_topology_load");
  if (hwloc_topology_is_thissystem(topology) != 0) {
    check_errno(hwloc_topology_restrict(topology, Bitmap(machine.thread_binding()).get(), 0),
                "hwloc_topology_restrict");
  }
  return machine;
}

// Disallowed CPUs are included, because a cpuset may hide the socket that a device is on.
void Topology::keep_devices() {
  hwloc_topology_set_flags(topology_.get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_io_types_filter(topology_.get(), HWLOC_TYPE_FILTER_KEEP_ALL);
}

Topology Topology::with_devices() {
  Topology machine;
  machine.keep_devices();
  check_errno(hwloc_topology_load(machine.topology_.get()), "hwloc_topology_load");
  return machine;
}

Topology Topology::from_file(const std::string& name) {
  const std::string text = boost::trim_left_copy(read_text_file(name, kTopologyFile));
  Topology machine;
  machine.keep_devices();
  hwloc_topology_t topology = machine.topology_.get();
  if (hwloc_topology_set_xmlbuffer(topology, text.c_str(), static_cast<int>(text.size() + 1)) !=
          0 ||
      hwloc_topology_load(topology) != 0 || machine.cpus().empty()) {
    throw FileError(fmt::format(
        "{} is not a whole topology in the XML of hwloc 1 or 2; write one on that machine with "
        "`lstopo --of xml`",
        name));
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
    if (hwloc_bitmap_isset(hwloc_topology_get_allowed_cpuset(topology_.get()), unit->os_index) == 0)
      continue;
    const hwloc_obj* core = hwloc_get_ancestor_obj_by_type(topology_.get(), HWLOC_OBJ_CORE, unit);
    cpus.push_back({.id = static_cast<int>(unit->os_index),
                    .core = static_cast<int>((core != nullptr ? core : unit)->logical_index),
                    .node = hwloc_bitmap_first(unit->nodeset)});
  }
  return cpus;
}

std::uint64_t Topology::cache_bytes_per_core() const {
  const hwloc_obj* cache = hwloc_get_obj_by_type(topology_.get(), HWLOC_OBJ_L2CACHE, 0);
  if (cache == nullptr) return 0;
  const int cores =
      hwloc_get_nbobjs_inside_cpuset_by_type(topology_.get(), cache->cpuset, HWLOC_OBJ_CORE);
  return cache->attr->cache.size / std::max(cores, 1);
}

std::string Topology::cpu_model() const {
  hwloc_obj_t holder = hwloc_get_obj_by_type(topology_.get(), HWLOC_OBJ_PACKAGE, 0);
  if (holder == nullptr) holder = hwloc_get_root_obj(topology_.get());
  if (const char* model = hwloc_obj_get_info_by_name(holder, "CPUModel")) return model;
  // Linux gives no name for an Arm CPU, only the numbers of its maker and design.
  const char* implementer = hwloc_obj_get_info_by_name(holder, "CPUImplementer");
  const char* part = hwloc_obj_get_info_by_name(holder, "CPUPart");
  if (implementer == nullptr || part == nullptr) return "unknown";
  return fmt::format("Arm implementer {} part {}", implementer, part);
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

std::string hwloc_version() { return HWLOC_VERSION; }

}  // namespace psbench::bench
