// Measures the kernels, and memcpy for comparison, at sizes from L1 to DRAM. Rates count each byte
// of one tensor once.
#include <benchmark/benchmark.h>

#include <cstring>

#include "psbench/kernels/kernels.h"
#include "psbench/transport/host_memory.h"

namespace psbench::micro {
namespace {

struct Operands {
  kernels::Kernels& kernels;
  kernels::Checker& checker;
  std::byte* first;
  const std::byte* second;
  std::uint64_t count;
};

constexpr kernels::TestValues kSmallFloats{.dtype = kernels::DType::Float32, .shift = 24};

void kernel(benchmark::State& state, void (*operation)(const Operands&)) {
  const auto bytes = static_cast<std::uint64_t>(state.range(0));
  const auto kernels = kernels::make_cpu_kernels();
  const transport::Mapping first(bytes);
  const transport::Mapping second(bytes);
  const auto checker = kernels->make_checker();
  const Operands operands{*kernels, *checker, first.data(), second.data(),
                          bytes / kernels::kWordBytes};
  for (std::byte* tensor : {first.data(), second.data()})
    kernels->fill(tensor, 0, operands.count, kSmallFloats);
  while (state.KeepRunning()) {
    operation(operands);
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
  state.SetLabel(kernels->name());
}

void from_l1_to_dram(benchmark::internal::Benchmark* family) {
  family->RangeMultiplier(8)->Range(4 << 10, 128 << 20);
}

void copy(const Operands& o) { std::memcpy(o.first, o.second, o.count * kernels::kWordBytes); }
void add_int32(const Operands& o) {
  o.kernels.add(kernels::DType::Int32, o.first, o.second, o.count);
}
void add_float32(const Operands& o) {
  o.kernels.add(kernels::DType::Float32, o.first, o.second, o.count);
}
void add_bfloat16(const Operands& o) {
  o.kernels.add(kernels::DType::BFloat16, o.first, o.second, o.count);
}
void fill(const Operands& o) { o.kernels.fill(o.first, 0, o.count, {}); }
void check(const Operands& o) {
  o.checker.check(o.first, {kernels::Runs::one(0, o.count)}, {.values = kSmallFloats});
}

BENCHMARK_CAPTURE(kernel, memcpy, copy)->Apply(from_l1_to_dram);
BENCHMARK_CAPTURE(kernel, add_int32, add_int32)->Apply(from_l1_to_dram);
BENCHMARK_CAPTURE(kernel, add_float32, add_float32)->Apply(from_l1_to_dram);
BENCHMARK_CAPTURE(kernel, add_bfloat16, add_bfloat16)->Apply(from_l1_to_dram);
BENCHMARK_CAPTURE(kernel, fill, fill)->Apply(from_l1_to_dram);
BENCHMARK_CAPTURE(kernel, check, check)->Apply(from_l1_to_dram);

}  // namespace
}  // namespace psbench::micro
