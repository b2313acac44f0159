#include <algorithm>
#include <cstring>
#include <deque>
#include <fstream>
#include <memory>

#include "double.h"
#include "psbench/kernels/cuda/launch.h"

struct CUevent_st {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<bool> reached = std::make_shared<bool>(true);
};

namespace psbench::cuda_double {
namespace {

thread_local std::deque<std::function<void()>> stream_work;
thread_local bool stream_copies_back = false;

void run_one() {
  if (stream_work.empty()) rule_broken("this double waits only for events of the calling thread");
  stream_work.front()();
  stream_work.pop_front();
}

// Looked up when the work runs, so that memory which has gone by then is noticed.
template <class Word>
Word* for_kernel(Word* device, std::uint64_t count) {
  std::byte* backing = backing_of(device, count * sizeof(Word));
  if (backing == nullptr) rule_broken("a kernel must stay within device memory");
  return reinterpret_cast<Word*>(backing);
}

// Real copies from pageable memory work, but not asynchronously.
void* for_copy(const void* address, std::uint64_t bytes) {
  if (std::byte* backing = backing_of(address, bytes)) return backing;
  if (!is_pinned(address, bytes)) rule_broken("an asynchronous copy needs device or pinned memory");
  return const_cast<void*>(address);
}

}  // namespace

void enqueue(std::function<void()> work) {
  current_device();
  stream_work.push_back(std::move(work));
}

}  // namespace psbench::cuda_double

using namespace psbench::cuda_double;

namespace psbench::kernels::cuda {
namespace {

template <class Word>
void move_to_host(Word*& device, std::uint64_t count = 1) {
  device = for_kernel(device, count);
}

std::uint64_t end_of(const Runs& runs, std::uint64_t words) {
  return runs.starts.at(runs.starts.count() - 1) + words;
}

// Scattered runs may lie anywhere below the point where they wrap.
std::uint64_t extent_of(const Runs& runs) {
  return runs.starts.wrap != 0 ? runs.starts.wrap : end_of(runs, runs.words);
}

void move_to_host(Add& add) {
  move_to_host(add.tensor, add.count);
  move_to_host(add.augend, add.count);
  move_to_host(add.addend, add.count);
}

void move_to_host(AddAndVerify& work) {
  move_to_host(work.add);
  move_to_host(work.judge.verdict);
}

void move_to_host(CopyAndVerify& work) {
  move_to_host(work.to, work.count);
  move_to_host(work.from, work.count);
  move_to_host(work.judge.verdict);
}

void move_to_host(Fill& fill) { move_to_host(fill.tensor, fill.range.end); }
void move_to_host(Stamp& stamp) { move_to_host(stamp.tensor, extent_of(stamp.chunks.runs)); }

void move_to_host(Check& check) {
  const Selection& selected = check.selection;
  move_to_host(check.words, selected.runs.starts.wrap != 0
                                ? extent_of(selected.runs)
                                : end_of(selected.runs, selected.end) - selected.base);
  move_to_host(check.judge.verdict);
}

void move_to_host(SpotVerify& check) {
  move_to_host(check.tensor, extent_of(check.chunks.runs));
  move_to_host(check.verdict);
}

void move_to_host(Sum& sum) {
  move_to_host(sum.words, sum.count);
  move_to_host(sum.verdict);
}

}  // namespace

template <class Work>
cudaError_t launch(const Work& work) {
  enqueue([on_host = work]() mutable {
    move_to_host(on_host);
    // Last first, since threads run in no particular order; and few, so that they have to loop.
    const std::uint64_t total = std::min(blocks_for(on_host.items()), 2U) * kThreadsPerBlock;
    for (std::uint64_t index = total; index-- > 0;) on_host({index, total});
  });
  return cudaSuccess;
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

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (kind != cudaMemcpyDefault || stream != cudaStreamPerThread) return cudaErrorNotSupported;
  stream_copies_back = stream_copies_back || is_pinned(to, bytes);
  enqueue([=] { std::memcpy(for_copy(to, bytes), for_copy(from, bytes), bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream != cudaStreamPerThread) return cudaErrorNotSupported;
  if (const char* tally = std::getenv("PSBENCH_DOUBLE_WAITS"))
    std::ofstream(tally, std::ios::app) << '.';
  // Copies back are still waited for, so that the checks can tell what went wrong.
  if (has_fault("no-sync") && !stream_copies_back) return cudaSuccess;
  stream_copies_back = false;
  while (!stream_work.empty()) run_one();
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  if ((flags & cudaEventInterprocess) != 0 && (flags & cudaEventDisableTiming) == 0)
    return cudaErrorInvalidValue;
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (stream != cudaStreamPerThread) return cudaErrorNotSupported;
  event->reached = std::make_shared<bool>(false);
  enqueue([reached = event->reached] { *reached = true; });
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (*event->reached) return cudaSuccess;
  run_one();
  return cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  while (!*event->reached) run_one();
  return cudaSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
