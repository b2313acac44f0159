#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

struct hwloc_topology;

namespace psbench::bench {

/// A hardware thread. All numbers but `core` are the operating system's.
struct Cpu {
  int id = 0;
  int core = 0;
  int node = 0;
};

class Topology {
 public:
  /// This machine, as far as the cpuset and this process's affinity allow.
  /// Only with `devices` can it tell where they are, which takes longer to find out.
  static Topology here(bool devices = false);
  /// A machine in hwloc's synthetic notation, limited to a CPU list unless that is empty.
  static Topology synthetic(const std::string& description, const std::string& allowed = "");

  /// Neighbours in the hardware are neighbours here.
  [[nodiscard]] std::vector<Cpu> cpus() const;
  [[nodiscard]] std::string cpu_model() const;

  /// The CPUs beside a PCI device; empty if that is not known.
  [[nodiscard]] std::vector<int> cpus_near(const std::string& pci_address) const;

  /// Binds the calling thread, and the threads that it starts later.
  void bind_thread(const std::vector<int>& cpus) const;
  /// Has the calling thread's new pages placed on a node. False if the system refuses.
  [[nodiscard]] bool bind_memory(int node) const;

  /// The calling thread's CPUs, as the kernel reports them.
  [[nodiscard]] std::vector<int> thread_binding() const;
  /// The nodes that hold the memory, by a sample of its pages. Empty if the system won't tell.
  [[nodiscard]] std::vector<int> nodes_holding(std::span<const std::byte> memory) const;

 private:
  struct Destroy {
    void operator()(hwloc_topology* topology) const;
  };

  Topology();
  void require_real() const;

  std::unique_ptr<hwloc_topology, Destroy> topology_;
};

/// Reads a list such as "0-3,8". Gives nothing if it is malformed or empty.
std::optional<std::vector<int>> parse_cpu_list(const std::string& text);

std::string hwloc_version();

}  // namespace psbench::bench
