#pragma once

#include <cuda_runtime_api.h>

#include "psbench/kernels/cuda/thread_work.h"

namespace psbench::kernels::cuda {

/// Queues one of the kinds of work in thread_work.h on the calling thread's stream.
template <class Work>
cudaError_t launch(const Work& work);

}  // namespace psbench::kernels::cuda
