// bare_put CHUNK_BYTES TARGET_CPU SENDER_CPU:
// the least that a checked put over shared memory must do, with no library.
// One thread stamps and copies a vector chunk by chunk, with three copies in flight. Another reads
// the stamp of each chunk, and acknowledges the vector. It prints MB/s.
#include <sched.h>
#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <span>
#include <string>
#include <thread>

namespace {

constexpr std::size_t kVectorBytes = 256 << 10;
constexpr std::uint32_t kInFlight = 3;
constexpr std::uint32_t kRounds = 20'000;

alignas(128) std::atomic<std::uint32_t> written;
alignas(128) std::atomic<std::uint32_t> acknowledged;

char* huge_page() {
  constexpr std::size_t kBytes = 2 << 20;
  void* memory = std::aligned_alloc(kBytes, kBytes);
  madvise(memory, kBytes, MADV_HUGEPAGE);
  return static_cast<char*>(std::memset(memory, 0xFF, kBytes));
}

void pin_to(int cpu) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(cpu, &cpus);
  sched_setaffinity(0, sizeof cpus, &cpus);
}

void check_stamps(const char* target, std::size_t chunk) {
  for (std::uint32_t round = 0; round < kRounds; ++round) {
    while (written <= round) std::this_thread::yield();
    const char* vector = target + round % kInFlight * kVectorBytes;
    for (std::size_t at = 0; at < kVectorBytes; at += chunk) {
      if (std::memcmp(vector + at, &round, sizeof round) != 0) std::abort();
    }
    acknowledged = round + 1;
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::span words(argv, argc);
  if (words.size() != 4) {
    std::cerr << "usage: bare_put CHUNK_BYTES TARGET_CPU SENDER_CPU\n";
    return 2;
  }
  const std::size_t chunk = std::stoul(words[1]);
  char* source = huge_page();
  char* target = huge_page();
  const std::jthread checker([&] {
    pin_to(std::stoi(words[2]));
    check_stamps(target, chunk);
  });
  pin_to(std::stoi(words[3]));
  const auto start = std::chrono::steady_clock::now();
  for (std::uint32_t round = 0; round < kRounds; ++round) {
    while (acknowledged + kInFlight <= round) std::this_thread::yield();
    const std::size_t begin = round % kInFlight * kVectorBytes;
    for (std::size_t at = begin; at < begin + kVectorBytes; at += chunk)
      std::memcpy(source + at, &round, sizeof round);
    for (std::size_t at = begin; at < begin + kVectorBytes; at += chunk)
      std::memcpy(target + at, source + at, chunk);
    written.store(round + 1, std::memory_order_release);
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  std::cout << kRounds * static_cast<double>(kVectorBytes) / 1e6 / took.count() << "\n";
}
