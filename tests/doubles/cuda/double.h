// A stand-in for the part of the CUDA runtime that psbench uses. Device memory is shared host
// memory behind addresses that fault, stream work waits until something waits for it, and breaking
// a documented rule is an error. PSBENCH_DOUBLE picks a fault: no-peer-access, out-of-memory,
// or no-sync, which ignores stream synchronisation. Each wait for a whole stream adds a byte to
// the file PSBENCH_DOUBLE_WAITS.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace psbench::cuda_double {

bool has_fault(std::string_view fault);
[[noreturn]] void rule_broken(const char* rule);

/// Where the host can reach device memory; null unless the range lies within one allocation.
std::byte* backing_of(const void* device, std::uint64_t bytes);
bool is_pinned(const void* host, std::uint64_t bytes);

int current_device();
void enqueue(std::function<void()> work);

}  // namespace psbench::cuda_double
