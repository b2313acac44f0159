#pragma once

#include <cuda_runtime_api.h>

#include "psbench/kernels/cuda/thread_work.h"

namespace psbench::kernels::cuda {

/// Queues Add, Fill, Stamp or Check on the calling thread's stream.
template <class Work>
cudaError_t launch(const Work& work);

}  // namespace psbench::kernels::cuda
