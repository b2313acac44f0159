// What the small programs in this folder have in common. They share no code with psbench.
#pragma once

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <new>
#include <span>
#include <string_view>

using Words = std::span<std::uint32_t>;

inline void insist(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "this failed: " << what << " (errno " << errno << ")\n";
  std::_Exit(1);
}

// psbench's tensors get huge pages too.
template <class Element = std::uint32_t>
std::span<Element> huge_vector(std::size_t count, Element value = {}) {
  constexpr std::size_t kHugePage = 2 << 20;
  const std::size_t bytes = (count * sizeof(Element) + kHugePage - 1) / kHugePage * kHugePage;
  void* memory = std::aligned_alloc(kHugePage, bytes);
  if (memory == nullptr) throw std::bad_alloc();
  madvise(memory, bytes, MADV_HUGEPAGE);
  const std::span vector(static_cast<Element*>(memory), count);
  std::ranges::fill(vector, value);
  return vector;
}

// The CPUs are those that the program began with.
inline void pin_to_nth_allowed_cpu(int n) {
  static const cpu_set_t allowed = [] {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    return cpus;
  }();
  cpu_set_t cpus = allowed;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus) && n-- != 0) CPU_CLR(cpu, &cpus);
  }
  sched_setaffinity(0, sizeof cpus, &cpus);
}

// Prints the MB/s since the start.
inline void print_rate(double bytes, std::chrono::steady_clock::time_point start) {
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  std::cout << bytes / 1e6 / took.count() << "\n";
}
