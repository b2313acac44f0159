#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "psbench/bench/workload/contents.h"
#include "psbench/kernels/kernels.h"
#include "psbench/transport/region.h"
#include "psbench/transport/waiter.h"

namespace psbench::bench {

/// One shard's worth of elements in a transport's region. Methods that take a worker act on
/// that worker's stamps. The checks throw VerificationError, naming the shard and the offset.
class Tensor {
 public:
  Tensor(const char* name, const Workload& workload, const Shard& shard,
         std::unique_ptr<transport::Region> region, kernels::Kernels& kernels, bool many_adders);

  [[nodiscard]] transport::Window window() const { return {region_.get(), 0, shard_.bytes()}; }

  void reset(const Contents& contents, std::uint32_t worker, transport::Waiter& progress);
  void stamp(std::uint32_t worker, std::uint32_t number);

  /// Adds a view at a byte offset, and returns how long other adders held it up.
  transport::Clock::duration add(std::uint64_t offset, std::span<const std::byte> addend,
                                 transport::Waiter& progress);
  /// Returns once every add so far is complete.
  void finish_adds() { kernels_.finish(); }

  void check_stamps(std::uint32_t worker, std::uint32_t number) const;
  /// Two elements of each chunk: its stamp proves the round, and the next one the position.
  void spot_check(const Contents& contents, std::uint32_t worker) const;
  void verify(const Contents& contents, std::uint32_t worker, transport::Waiter& progress) const;

 private:
  struct alignas(64) BlockLock {
    std::mutex mutex;
  };

  [[nodiscard]] std::byte* data() const { return region_->bytes().data(); }
  [[nodiscard]] kernels::Pattern pattern(const Contents& contents) const;
  [[nodiscard]] kernels::Range stamps_of(std::uint32_t worker, std::uint64_t begin,
                                         std::uint64_t end) const;
  void check_stamps(std::uint32_t worker, std::uint32_t low, std::uint32_t high) const;
  /// The range counts from the start of its batch, as the stamps do.
  void check_pattern(const Contents& contents, std::uint64_t batch, kernels::Range range) const;
  [[noreturn]] void fail(kernels::Mismatch mismatch, kernels::Bounds expected) const;

  const char* name_;
  const Workload& workload_;
  Shard shard_;
  kernels::Pattern pattern_;
  kernels::Gaps stamps_;
  std::unique_ptr<transport::Region> region_;
  kernels::Kernels& kernels_;
  std::vector<BlockLock> locks_;
};

}  // namespace psbench::bench
