// inprocess_add MEGABYTES THREADS: prints the MB/s of a[i] += b[i] within one process.
// It shares no code with psbench, and is compiled for this very CPU.
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr int kPasses = 10;

std::span<std::uint32_t> huge_vector(std::size_t count) {
  void* memory =
      mmap(nullptr, count * 4, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, count * 4, MADV_HUGEPAGE);
  const std::span vector(static_cast<std::uint32_t*>(memory), count);
  std::fill(vector.begin(), vector.end(), 1);
  return vector;
}

[[gnu::noipa]] void add(std::uint32_t* __restrict sum, const std::uint32_t* addend,
                        std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) sum[i] += addend[i];
}

void pin_to_nth_allowed_cpu(int n) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus) && n-- != 0) CPU_CLR(cpu, &cpus);
  }
  sched_setaffinity(0, sizeof cpus, &cpus);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const double megabytes = std::stod(argv[1]);
  const int threads = std::stoi(argv[2]);
  const auto count = static_cast<std::size_t>(megabytes * 250'000 / threads);

  std::vector<std::chrono::steady_clock::time_point> marks;
  std::barrier mark(threads, [&]() noexcept { marks.push_back(std::chrono::steady_clock::now()); });
  std::vector<std::jthread> pool;
  for (int index = 0; index < threads; ++index) {
    pool.emplace_back([&, index] {
      pin_to_nth_allowed_cpu(index);
      const auto sum = huge_vector(count);
      const auto addend = huge_vector(count);
      add(sum.data(), addend.data(), count);
      mark.arrive_and_wait();
      for (int pass = 0; pass < kPasses; ++pass) add(sum.data(), addend.data(), count);
      mark.arrive_and_wait();
    });
  }
  pool.clear();
  std::cout << kPasses * megabytes / std::chrono::duration<double>(marks[1] - marks[0]).count()
            << "\n";
}
