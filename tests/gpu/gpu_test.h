#pragma once

#include <gtest/gtest.h>

#include "psbench/bench/machine/gpus.h"
#include "psbench/transport/registry.h"

namespace psbench {

/// Runs on the first GPU of the cuda-ipc module, be that the real one or the double.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    gpu_ = transport::find_gpu_driver().open(bench::select_gpus({}).front().name, true);
    kernels_ = bench::make_kernels(gpu_.get());
  }

  std::unique_ptr<transport::Gpu> gpu_;
  std::unique_ptr<kernels::Kernels> kernels_;
};

}  // namespace psbench
