// inprocess_add MEGABYTES THREADS: prints the MB/s of a[i] += b[i] within one process.
// It shares no code with psbench, and is compiled for this very CPU.
#include <barrier>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "bare.h"

namespace {

constexpr int kPasses = 10;

[[gnu::noipa]] void add(std::uint32_t* __restrict sum, const std::uint32_t* addend,
                        std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) sum[i] += addend[i];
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
      const auto sum = huge_vector<std::uint32_t>(count, 1);
      const auto addend = huge_vector<std::uint32_t>(count, 1);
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
