#pragma once

#include <memory>
#include <string>
#include <vector>

#include "psbench/kernels/kernels.h"
#include "psbench/transport/gpu/gpu.h"

namespace psbench::bench {

/// The GPUs that --gpus names, by number or by the start of a UUID; all if it names none.
/// Throws transport::Unavailable.
std::vector<transport::Device> select_gpus(const std::vector<std::string>& wanted);

/// Makes kernels for the calling thread's GPU, or for the CPU if `gpu` is null.
std::unique_ptr<kernels::Kernels> make_kernels(const transport::Gpu* gpu);

}  // namespace psbench::bench
