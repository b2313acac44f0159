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

// Marks the calling thread as being within all_pass().
struct QueuingChecks {
  QueuingChecks() { active = true; }
  QueuingChecks(const QueuingChecks&) = delete;
  QueuingChecks& operator=(const QueuingChecks&) = delete;
  ~QueuingChecks() { active = false; }

  static inline thread_local bool active = false;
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

  void add_into(DType dtype, std::byte* sum, const std::byte* augend, const std::byte* addend,
                std::uint64_t count, Sign sign) override {
    require_success(launch(Add{dtype, words(sum), words(augend), words(addend), count, sign}),
                    "launching the add");
  }

  void copy(std::byte* to, const std::byte* from, std::uint64_t count) override {
    require_success(
        cudaMemcpyAsync(to, from, count * kWordBytes, cudaMemcpyDefault, cudaStreamPerThread),
        "cudaMemcpyAsync");
  }

  void fill(std::byte* tensor, std::uint64_t begin, std::uint64_t end,
            const TestValues& values) override {
    require_success(launch(Fill{words(tensor), {begin, end}, values}), "launching the fill");
  }

  void stamp(std::byte* tensor, Range range, std::uint32_t bits) override {
    require_success(launch(Stamp{words(tensor), range, bits}), "launching the stamping");
  }

  std::optional<Mismatch> check(const std::byte* tensor, Range range, const TestValues& values,
                                Gaps gaps) override {
    return search({.tensor = words(tensor), .range = range, .values = values, .gaps = gaps});
  }

  std::optional<Mismatch> check_stamps(const std::byte* tensor, Range range,
                                       Bounds bounds) override {
    return search({.tensor = words(tensor), .range = range, .stamps = true, .bounds = bounds});
  }

  bool all_pass(const std::function<void()>& checks) override {
    finish();
    const std::scoped_lock lock(verdict_mutex_);
    {
      const QueuingChecks queuing;
      checks();
    }
    fetch(&fetched_->index, verdict_.get());
    if (fetched_->index == kNoMismatch) return true;
    clear_verdict();
    return false;
  }

  void finish() override {
    require_success(cudaStreamSynchronize(cudaStreamPerThread), "waiting for the GPU");
  }

  // One launch for a shard of any size.
  [[nodiscard]] std::uint64_t tile_words() const override { return 1ULL << 60; }

  [[nodiscard]] std::string name() const override { return "CUDA"; }

 private:
  std::optional<Mismatch> search(Check work) {
    work.first_wrong = verdict_.get();
    if (QueuingChecks::active) {
      require_success(launch(work), "launching the check");
      return std::nullopt;
    }
    finish();  // So that the lock is held for the check alone.
    const std::scoped_lock lock(verdict_mutex_);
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

// The number changes with Kernels, so that a module from another release is refused.
extern "C" psbench::kernels::Kernels* psbench_make_gpu_kernels_2() {
  return new psbench::kernels::cuda::GpuKernels;
}
