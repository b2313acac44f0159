#include <algorithm>
#include <cstring>

#include "../checker_cases.h"
#include "gpu_test.h"
#include "psbench/kernels/cuda/thread_work.h"
#include "psbench/transport/host_memory.h"

namespace psbench::kernels {
namespace {

constexpr std::uint64_t kRoom = 5000;

// Does the same to a tensor on the GPU and to one on the host.
class GpuKernels : public GpuTest {
 protected:
  template <class Action>
  void expect_same_effect(Action action) {
    const auto device = gpu_->allocate(kRoom * 4);
    const transport::Mapping expected(kRoom * 4);
    const transport::Mapping found(kRoom * 4);
    const auto pinned = gpu_->pin(found.bytes());
    for (const auto& [kernels, tensor] :
         {std::pair(kernels_.get(), device->bytes().data()), {cpu_.get(), expected.data()}}) {
      kernels->fill(tensor, 0, kRoom, {.weight = 0x5A5A5A5A});
      action(*kernels, tensor);
    }
    gpu_->copy(found.data(), device->bytes().data(), kRoom * 4);
    gpu_->finish();
    EXPECT_TRUE(std::equal(found.bytes().begin(), found.bytes().end(), expected.data()));
  }

  std::unique_ptr<Kernels> cpu_ = make_cpu_kernels();
};

TEST_F(GpuKernels, FillAndAddAsTheCpuDoesAtAnyLengthAndAlignment) {
  for (const TestValues& values :
       {TestValues{DType::Int32, 0x80000003, 0, (1ULL << 32) - 9},
        TestValues{DType::Float32, 3, 16, 7}, TestValues{DType::BFloat16, 3, 26, 7}}) {
    for (const std::uint64_t count : {0, 1, 2, 3, 4, 5, 7, 8, 1023, 1024, 2401}) {
      for (std::uint64_t alignments = 0; alignments < 16; ++alignments) {
        const std::uint64_t sum = 4 + alignments % 4;
        const std::uint64_t addend = 2500 + alignments / 4;
        SCOPED_TRACE(testing::Message() << count << " elements at " << sum << " and " << addend);
        expect_same_effect([&](Kernels& kernels, std::byte* tensor) {
          kernels.fill(tensor, sum, sum + count, values);
          kernels.fill(tensor, addend, addend + count, values);
          kernels.add(values.dtype, tensor + sum * 4, tensor + addend * 4, count);
        });
      }
    }
  }
}

TEST_F(GpuKernels, AddIntoAThirdTensorAtAnyAlignment) {
  for (std::uint64_t alignments = 0; alignments < 64; ++alignments) {
    SCOPED_TRACE(alignments);
    expect_same_effect([&](Kernels& kernels, std::byte* tensor) {
      kernels.fill(tensor, 0, kRoom, {});
      kernels.add_into(
          DType::Int32,
          {tensor + 4 * (alignments % 4), tensor + 4 * (1500 + alignments / 4 % 4),
           tensor + 4 * (3000 + alignments / 16), static_cast<Sign>(alignments / 3 % 2)},
          1027);
    });
  }
}

TEST_F(GpuKernels, StampCheckAndCopyScatteredBlocks) {
  const Runs blocks{{.begin = 300, .end = 300 + 20 * 1900, .stride = 1900, .wrap = kRoom}, 100};
  const Expectation expected{.stamps = {.chunk = 60, .owners = 1, .paged = true}, .own = {7, 7}};
  expect_same_effect([&](Kernels& kernels, std::byte* tensor) {
    const auto checker = kernels.make_checker();
    kernels.fill(tensor, 0, kRoom, {});
    kernels.stamp(tensor, blocks, expected.stamps, {0, 1}, 7);
    checker->check(tensor, {blocks}, expected);
    checker->spot_check(tensor, blocks, expected);
    EXPECT_FALSE(checker->collect().mismatch);
    kernels.copy(tensor + 4 * (blocks.starts.at(9) + 98), tensor + 4, 1);
    checker->check(tensor, {blocks}, expected);
    EXPECT_EQ(checker->collect().mismatch.value_or(Mismatch{}).index, blocks.starts.at(9) + 98);
  });
}

TEST_F(GpuKernels, FindAnyWrongWord) {
  const auto device = gpu_->allocate(kCheckerRoom * 4);
  const transport::Mapping host(kCheckerRoom * 4);
  const auto pinned = gpu_->pin(host.bytes());
  const auto download = [&] {
    gpu_->copy(host.data(), device->bytes().data(), kCheckerRoom * 4);
    gpu_->finish();
    std::vector<std::uint32_t> words(kCheckerRoom);
    std::memcpy(words.data(), host.data(), kCheckerRoom * 4);
    return words;
  };
  expect_checker_finds_every_fault(*kernels_, device->bytes().data(), download, 300);
}

TEST_F(GpuKernels, FindTheFirstOfManyWrongWords) {
  const auto device = gpu_->allocate(kRoom * 4);
  std::byte* tensor = device->bytes().data();
  const auto checker = kernels_->make_checker();
  kernels_->fill(tensor, 0, 1001, {});
  kernels_->fill(tensor, 1001, kRoom, {.weight = 3});
  checker->check(tensor, {Runs::one(0, kRoom)}, {});
  const Mismatch found = checker->collect().mismatch.value_or(Mismatch{});
  EXPECT_EQ(found.index, 1001);
  EXPECT_EQ(found.found_bits, word_bits({.weight = 3}, 1001));
}

// Needs 17 GB, so only scripts/gpu-check asks for it.
TEST_F(GpuKernels, DISABLED_ReachPastFourBillionElements) {
  constexpr std::uint64_t kCount = (1ULL << 32) + 1001;
  std::unique_ptr<transport::Region> device;
  try {
    device = gpu_->allocate(kCount * 4);
  } catch (const transport::Error& error) {
    GTEST_SKIP() << error.what();
  }
  std::byte* tensor = device->bytes().data();
  kernels_->fill(tensor, 0, kCount, {});
  kernels_->add(DType::Int32, tensor, tensor, kCount);
  kernels_->fill(tensor, kCount - 2, kCount, {});
  const auto checker = kernels_->make_checker();
  checker->check(tensor, {Runs::one(0, kCount)}, {.values = {.weight = 2}});
  EXPECT_EQ(checker->collect().mismatch.value_or(Mismatch{}).index, kCount - 2);
}

TEST(GpuIndexes, Are64BitsWide) {
  constexpr std::uint64_t kCount = (1ULL << 41) + 5;
  const std::uint64_t threads = cuda::blocks_for(kCount / 4) * cuda::kThreadsPerBlock;
  std::vector<std::uint64_t> visited;
  const auto note = [&](std::uint64_t index) { visited.push_back(index); };
  cuda::Split::of(4, kCount).visit({4, threads}, note, note);
  EXPECT_EQ(visited, (std::vector<std::uint64_t>{19, 19 + (1ULL << 40), kCount - 1}));
}

}  // namespace
}  // namespace psbench::kernels
