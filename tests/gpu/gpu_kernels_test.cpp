#include <algorithm>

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
      kernels->stamp(tensor, {0, kRoom}, 0x5A5A5A5A);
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
          DType::Int32, tensor + 4 * (alignments % 4), tensor + 4 * (1500 + alignments / 4 % 4),
          tensor + 4 * (3000 + alignments / 16), 1027, static_cast<Sign>(alignments / 3 % 2));
    });
  }
}

TEST_F(GpuKernels, StampCheckAndCopyScatteredBlocks) {
  const Range blocks{.begin = 300, .end = 300 + 20 * 1900, .stride = 1900, .wrap = kRoom};
  expect_same_effect([&](Kernels& kernels, std::byte* tensor) {
    Range bodies = blocks;
    ++bodies.begin;
    bodies.width = 99;
    kernels.fill(tensor, 0, kRoom, {});
    kernels.stamp(tensor, blocks, 7);
    EXPECT_FALSE(kernels.check_stamps(tensor, blocks, {7, 7}));
    EXPECT_FALSE(kernels.check(tensor, bodies, {}, {}));
    kernels.copy(tensor + 4 * (blocks.at(9) + 99), tensor, 1);
    EXPECT_EQ(kernels.check(tensor, bodies, {}, {}).value_or(Mismatch{}).index, blocks.at(9) + 99);
  });
}

TEST_F(GpuKernels, FindTheFirstWrongElementOutsideTheGaps) {
  const auto device = gpu_->allocate(kRoom * 4);
  std::byte* tensor = device->bytes().data();
  for (const std::uint64_t wrong : {1, 2, 3, 4, 5, 6, 7, 2501, 4997, 4998}) {
    kernels_->fill(tensor, 0, kRoom, {});
    kernels_->stamp(tensor, {0, kRoom, 100}, 0);
    EXPECT_FALSE(kernels_->check(tensor, {1, kRoom - 1}, {}, {100, 1}));
    kernels_->stamp(tensor, {wrong, kRoom, 999}, 42);
    const Mismatch found =
        kernels_->check(tensor, {1, kRoom - 1}, {}, {100, 1}).value_or(Mismatch{});
    EXPECT_EQ(found.index, wrong);
    EXPECT_EQ(found.found_bits, 42);
  }
  EXPECT_FALSE(kernels_->check_stamps(tensor, {0, kRoom, 100}, {0, 0}));
  EXPECT_EQ(kernels_->check_stamps(tensor, {0, kRoom, 50}, {0, 0}).value_or(Mismatch{}).index, 50);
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
  kernels_->stamp(tensor, {kCount - 2, kCount}, 1);
  EXPECT_EQ(kernels_->check(tensor, {0, kCount}, {.weight = 2}, {}).value_or(Mismatch{}).index,
            kCount - 2);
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
