// The CPU's inner loops, in the widest vectors that it has. They accept any alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include "psbench/kernels/kernels.h"

namespace psbench::kernels::simd {

void add(DType dtype, const Addition& addition, std::uint64_t count);

/// In fill() and the compare functions, the first word is the one at `values.origin`.
void fill(std::byte* words, std::uint64_t count, const TestValues& values);

/// The compare functions return how many words differ from the test values, modulo 2^32.
std::uint32_t compare(const std::byte* words, std::uint64_t count, const TestValues& values);
std::uint32_t compare_and_add(const Addition& addition, std::uint64_t count,
                              const TestValues& values);
std::uint32_t compare_and_stream(std::byte* to, const std::byte* from, std::uint64_t count,
                                 const TestValues& values);

std::uint32_t checksum(const std::byte* words, std::uint64_t count, std::uint64_t position);

const char* instruction_set();

}  // namespace psbench::kernels::simd
