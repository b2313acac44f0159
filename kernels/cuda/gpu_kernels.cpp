#include <stdexcept>
#include <utility>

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

void queue_copy(void* to, const void* from, std::uint64_t bytes) {
  require_success(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread),
                  "cudaMemcpyAsync");
}

void wait_for_stream() {
  require_success(cudaStreamSynchronize(cudaStreamPerThread), "waiting for the GPU");
}

Add add_of(DType dtype, const Addition& addition, std::uint64_t count) {
  return {dtype, words(addition.sum), words(addition.augend), words(addition.addend),
          count, addition.sign};
}

// The findings stay on the device until collect(), so that no check waits for the stream.
class GpuChecker final : public Checker {
 public:
  GpuChecker() {
    void* memory = nullptr;
    require_success(cudaMalloc(&memory, sizeof(Verdict)), "cudaMalloc");
    verdict_.reset(static_cast<Verdict*>(memory));
    require_success(cudaMallocHost(&memory, sizeof(Verdict)), "cudaMallocHost");
    fetched_.reset(static_cast<Verdict*>(memory));
    clear_verdict();
  }

  void check(const std::byte* data, const Selection& selection,
             const Expectation& expected) override {
    if (selection.runs.starts.count() == 0) return;
    queue(Check{words(data), selection, {expected, selection.runs.words, verdict_.get()}});
  }

  void spot_check(const std::byte* tensor, const Runs& runs, const Expectation& expected) override {
    queue(SpotVerify{words(tensor), {runs, expected.stamps}, expected, verdict_.get()});
  }

  void add(const Addition& addition, const Selection& selection,
           const Expectation& expected) override {
    const std::uint64_t run = selection.runs.starts.at(0);
    const std::uint64_t offset = (run + selection.begin - selection.base) * kWordBytes;
    const Addition selected{addition.sum + offset, addition.augend + offset,
                            addition.addend + offset, addition.sign};
    queue(AddAndVerify{add_of(expected.values.dtype, selected, selection.end - selection.begin),
                       {expected, selection.runs.words, verdict_.get()},
                       run,
                       selection.begin});
  }

  void copy(std::byte* to, const std::byte* from, const Selection& selection,
            const Expectation& expected) override {
    const std::uint64_t run = selection.runs.starts.at(0);
    const std::uint64_t first = run + selection.begin - selection.base;
    queue(CopyAndVerify{words(to) + first,
                        words(from) + first,
                        selection.end - selection.begin,
                        {expected, selection.runs.words, verdict_.get()},
                        run,
                        selection.begin});
  }

  void sum(const std::byte* data, std::uint64_t count, std::uint64_t position) override {
    queue(Sum{words(data), count, position, verdict_.get()});
  }

  Findings collect() override {
    const bool queued = std::exchange(queued_, false);
    if (queued) queue_copy(fetched_.get(), verdict_.get(), sizeof(Verdict));
    wait_for_stream();
    if (!queued) return {};
    const Verdict& verdict = *fetched_;
    Findings findings{.checksum = verdict.checksum + 1};
    if (verdict.index != Verdict::kNone) {
      findings.mismatch = {verdict.index,
                           static_cast<std::uint32_t>(verdict.found),
                           {static_cast<std::uint32_t>(verdict.expected_low),
                            static_cast<std::uint32_t>(verdict.expected_high)}};
    }
    if (findings.mismatch || findings.checksum != 0) clear_verdict();
    return findings;
  }

 private:
  template <class Work>
  void queue(const Work& work) {
    require_success(launch(work), "launching the check");
    queued_ = true;
  }

  void clear_verdict() {
    constexpr std::uint64_t kWords = sizeof(Verdict) / kWordBytes;
    const Stamp all_ones{reinterpret_cast<std::uint32_t*>(verdict_.get()),
                         {Runs::one(0, kWords), {.owners = kWords}},
                         {0, kWords},
                         UINT32_MAX};
    require_success(launch(all_ones), "launching the stamping");
    wait_for_stream();
  }

  std::unique_ptr<Verdict, FreeOnDevice> verdict_;
  std::unique_ptr<Verdict, FreePinned> fetched_;
  bool queued_ = false;
};

// Each thread works on its own stream, which the transports' copies use too.
class GpuKernels final : public Kernels {
 public:
  void add_into(DType dtype, const Addition& addition, std::uint64_t count) override {
    require_success(launch(add_of(dtype, addition, count)), "launching the add");
  }

  void copy(std::byte* to, const std::byte* from, std::uint64_t count) override {
    queue_copy(to, from, count * kWordBytes);
  }

  void fill(std::byte* tensor, std::uint64_t begin, std::uint64_t end,
            const TestValues& values) override {
    require_success(launch(Fill{words(tensor), {begin, end}, values}), "launching the fill");
  }

  void stamp(std::byte* tensor, const Runs& runs, const StampLayout& layout, Range owners,
             std::uint32_t bits) override {
    require_success(launch(Stamp{words(tensor), {runs, layout}, owners, bits}),
                    "launching the stamping");
  }

  [[nodiscard]] std::unique_ptr<Checker> make_checker() override {
    return std::make_unique<GpuChecker>();
  }

  void finish() override { wait_for_stream(); }

  // The tile is unlimited, so that a shard of any size takes one launch.
  [[nodiscard]] std::uint64_t tile_words() const override { return 1ULL << 60; }

  [[nodiscard]] std::string name() const override { return "CUDA"; }
};

}  // namespace
}  // namespace psbench::kernels::cuda

// The suffix changes with the Kernels interface, so that a module from another release is refused.
extern "C" psbench::kernels::Kernels* psbench_make_gpu_kernels_3() {
  return new psbench::kernels::cuda::GpuKernels;
}
