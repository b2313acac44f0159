#include "psbench/kernels/cuda/launch.h"

namespace psbench::kernels::cuda {

// This allows 64 registers per thread. By default ptxas uses fewer, and the check kernels spill.
constexpr int kLeastBlocksPerSm = 4;

template <class Work>
__global__ void __launch_bounds__(kThreadsPerBlock, kLeastBlocksPerSm) run_work(const Work work) {
  work({std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x,
        std::uint64_t{gridDim.x} * blockDim.x});
}

template <class Work>
cudaError_t launch(const Work& work) {
  // Unlike <<<>>> and cudaGetLastError(), this cannot report an earlier call's failure.
  void* argument = const_cast<Work*>(&work);
  return cudaLaunchKernel(run_work<Work>, blocks_for(work.items()), kThreadsPerBlock, &argument, 0,
                          cudaStreamPerThread);
}

template cudaError_t launch(const Add&);
template cudaError_t launch(const Fill&);
template cudaError_t launch(const Stamp&);
template cudaError_t launch(const Check&);
template cudaError_t launch(const AddAndVerify&);
template cudaError_t launch(const CopyAndVerify&);
template cudaError_t launch(const SpotVerify&);
template cudaError_t launch(const Sum&);

}  // namespace psbench::kernels::cuda
