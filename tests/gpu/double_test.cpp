// The double must be strict, or passing against it would mean nothing.
#include <cuda_runtime_api.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "gpu_test.h"
#include "psbench/transport/host_memory.h"

namespace psbench {
namespace {

class Double : public GpuTest {};

#define DOUBLES(name) reinterpret_cast<decltype(&(name))>(transport::find_gpu_function(#name))

TEST_F(Double, FaultsWhenTheHostTouchesDeviceMemory) {
  const auto region = gpu_->allocate(4);
  EXPECT_DEATH(*static_cast<volatile std::byte*>(region->bytes().data()) = std::byte{1}, "");
}

TEST_F(Double, RunsNothingUntilItIsWaitedFor) {
  const auto region = gpu_->allocate(4);
  const transport::Mapping host(4);
  const auto pinned = gpu_->pin(host.bytes());
  kernels_->stamp(region->bytes().data(), kernels::Runs::one(0, 1), {.owners = 1}, {0, 1}, 7);
  gpu_->copy(host.data(), region->bytes().data(), 4);
  EXPECT_EQ(host.data()[0], std::byte{0});
  gpu_->finish();
  EXPECT_EQ(host.data()[0], std::byte{7});
}

TEST_F(Double, RefusesInteriorPointersOwnHandlesAndTimedInterprocessEvents) {
  const auto region = gpu_->allocate(8);
  cudaIpcMemHandle_t handle{};
  void* opened = nullptr;
  cudaEvent_t event = nullptr;
  EXPECT_NE(DOUBLES(cudaIpcGetMemHandle)(&handle, region->bytes().data() + 4), cudaSuccess);
  ASSERT_EQ(DOUBLES(cudaIpcGetMemHandle)(&handle, region->bytes().data()), cudaSuccess);
  EXPECT_NE(DOUBLES(cudaIpcOpenMemHandle)(&opened, handle, cudaIpcMemLazyEnablePeerAccess),
            cudaSuccess);
  EXPECT_NE(DOUBLES(cudaEventCreateWithFlags)(&event, cudaEventInterprocess), cudaSuccess);
}

TEST_F(Double, RefusesAFreeBeforeTheImporterHasClosed) {
  auto region = gpu_->allocate(8);
  cudaIpcMemHandle_t handle{};
  ASSERT_EQ(DOUBLES(cudaIpcGetMemHandle)(&handle, region->bytes().data()), cudaSuccess);
  const pid_t importer = ::fork();
  if (importer == 0) {
    void* opened = nullptr;
    DOUBLES(cudaIpcOpenMemHandle)(&opened, handle, cudaIpcMemLazyEnablePeerAccess);
    ::_exit(std::raise(SIGSTOP));
  }
  ::waitpid(importer, nullptr, WUNTRACED);
  EXPECT_DEATH(region.reset(), "importers close before");
  ::kill(importer, SIGKILL);
  ::waitpid(importer, nullptr, 0);
}

}  // namespace
}  // namespace psbench
