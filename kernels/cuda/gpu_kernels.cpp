#include <mutex>
#include <stdexcept>

#include "psbench/kernels/cuda/launch.h"
#include "psbench/kernels/kernels.h"

namespace psbench::kernels::cuda {
namespace {

void require_success(cudaError_t status, const char* activity) {
  if (status == cudaSuccess) return;
  const bool wrong_build =
      status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion;
  throw std::runtime_error(
      std::string(activity) + ": " + cudaGetErrorString(status) +
      (wrong_build ? "; build with this GPU in PSBENCH_CUDA_ARCHITECTURES" : ""));
}

std::uint32_t* words(std::byte* tensor) { return reinterpret_cast<std::uint32_t*>(tensor); }
const std::uint32_t* words(const std::byte* tensor) {
  return reinterpret_cast<const std::uint32_t*>(tensor);
}

struct FreeOnDevice {
  void operator()(void* memory) const { cudaFree(memory); }
};
struct FreePinned {
  void operator()(void* memory) const { cudaFreeHost(memory); }
};

// Each thread works on its own stream, which the transports' copies use too.
class GpuKernels final : public Kernels {
 public:
  GpuKernels() {
    void* memory = nullptr;
    require_success(cudaMalloc(&memory, sizeof(std::uint64_t)), "cudaMalloc");
    verdict_.reset(static_cast<std::uint64_t*>(memory));
    require_success(cudaMallocHost(&memory, sizeof(Mismatch)), "cudaMallocHost");
    fetched_.reset(static_cast<Mismatch*>(memory));
    clear_verdict();
  }

  void add(DType dtype, std::byte* sum, const std::byte* addend, std::uint64_t count) override {
    require_success(launch(Add{dtype, words(sum), words(addend), count}), "launching the add");
  }

  void fill(std::byte* tensor, std::uint64_t begin, std::uint64_t end,
            const Pattern& pattern) override {
    require_success(launch(Fill{words(tensor), {begin, end}, pattern}), "launching the fill");
  }

  void stamp(std::byte* tensor, Range range, std::uint32_t bits) override {
    require_success(launch(Stamp{words(tensor), range, bits}), "launching the stamping");
  }

  std::optional<Mismatch> check(const std::byte* tensor, Range range, const Pattern& pattern,
                                Gaps gaps) override {
    return search({.tensor = words(tensor), .range = range, .pattern = pattern, .gaps = gaps});
  }

  std::optional<Mismatch> check_stamps(const std::byte* tensor, Range range,
                                       Bounds bounds) override {
    return search({.tensor = words(tensor), .range = range, .stamps = true, .bounds = bounds});
  }

  void finish() override {
    require_success(cudaStreamSynchronize(cudaStreamPerThread), "waiting for the GPU");
  }

  // One launch for a shard of any size.
  [[nodiscard]] std::uint64_t block_elements() const override { return 1ULL << 60; }

  [[nodiscard]] std::string name() const override { return "CUDA"; }

 private:
  std::optional<Mismatch> search(Check work) {
    finish();  // So that the lock is held for the check alone.
    const std::lock_guard lock(verdict_mutex_);
    work.first_wrong = verdict_.get();
    require_success(launch(work), "launching the check");
    fetch(&fetched_->index, verdict_.get());
    if (fetched_->index == kNoMismatch) return std::nullopt;
    fetch(&fetched_->found_bits, work.tensor + fetched_->index);
    clear_verdict();
    return *fetched_;
  }

  template <class Word>
  void fetch(Word* host, const Word* device) {
    require_success(
        cudaMemcpyAsync(host, device, sizeof(Word), cudaMemcpyDefault, cudaStreamPerThread),
        "cudaMemcpyAsync");
    finish();
  }

  void clear_verdict() {
    static_assert(kNoMismatch == UINT64_MAX);
    stamp(reinterpret_cast<std::byte*>(verdict_.get()), {0, 2}, UINT32_MAX);
    finish();
  }

  std::mutex verdict_mutex_;
  std::unique_ptr<std::uint64_t, FreeOnDevice> verdict_;
  std::unique_ptr<Mismatch, FreePinned> fetched_;
};

}  // namespace
}  // namespace psbench::kernels::cuda

extern "C" psbench::kernels::Kernels* psbench_make_gpu_kernels() {
  return new psbench::kernels::cuda::GpuKernels;
}
