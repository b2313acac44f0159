#pragma once

#include <cuda_runtime_api.h>

#include <optional>
#include <string>

#include "psbench/transport/gpu/gpu.h"

namespace psbench::transport::cuda_ipc {

/// Throws Error unless the status is cudaSuccess.
void check_cuda(cudaError_t status, const char* call);

/// The GPU's ordinal in this process, if it is visible. Ordinals differ between processes.
std::optional<int> ordinal_of(const std::string& uuid);

/// The GPU that the calling thread is attached to.
int current_ordinal();
std::string uuid_of(int ordinal);

}  // namespace psbench::transport::cuda_ipc
