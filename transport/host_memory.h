#pragma once

#include <cstdint>
#include <span>

#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/region.h"

namespace psbench::transport {

/// The size of a huge page where base pages have 4 KiB.
constexpr std::uint64_t kHugePageBytes = 2 << 20;

/// No core can count on this much of any cache, so such a buffer gets non-temporal stores.
constexpr std::uint64_t kMinNonTemporalBuffer = 32 << 20;

/// Whether a copy into the buffer should use non-temporal stores. For a short copy, their fence
/// costs more than they save.
constexpr bool bypasses_cache(std::uint64_t buffer_bytes, std::uint64_t copied_bytes) {
  return buffer_bytes >= kMinNonTemporalBuffer && copied_bytes >= 4 << 10;
}

/// An mmap() that is aligned for huge pages, and uses them where the kernel offers them.
class Mapping {
 public:
  Mapping() = default;
  /// Maps private, zeroed memory. A page gets its NUMA node when it is first touched.
  explicit Mapping(std::uint64_t bytes);
  /// Maps the first `bytes` of a file from make_shared_file().
  Mapping(const FileDescriptor& file, std::uint64_t bytes, bool writable);
  Mapping(Mapping&& other) noexcept;
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  [[nodiscard]] std::byte* data() const { return bytes_.data(); }

 private:
  friend Mapping huge_page_view(std::span<std::byte> shared);

  std::byte* reserve(std::uint64_t bytes);
  void map(std::uint64_t bytes, int protection, int flags, int fd);

  std::span<std::byte> reservation_;
  std::span<std::byte> bytes_;
};

/// Creates anonymous shared memory. It takes no room in /dev/shm, and is freed with its last user.
FileDescriptor make_shared_file(std::uint64_t bytes);

/// Backs a shared mapping with huge pages if the kernel can, on the calling thread's NUMA node.
void prefer_huge_pages(std::span<std::byte> shared);

/// Prefaults a peer's memory. A warm-up that touches only scattered blocks would leave these page
/// faults to the timed part.
void map_pages_now(std::span<const std::byte> shared);

/// Maps shared memory a second time, aligned for huge pages, and applies prefer_huge_pages(). This
/// is for memory that a library mapped unaligned. The result is empty if the memory is not shared
/// or not page-aligned.
Mapping huge_page_view(std::span<std::byte> shared);

class PrivateRegion final : public Region {
 public:
  explicit PrivateRegion(std::uint64_t bytes) : mapping_(bytes) {}
  [[nodiscard]] std::span<std::byte> bytes() const override { return mapping_.bytes(); }

 private:
  Mapping mapping_;
};

class SharedRegion final : public Region {
 public:
  explicit SharedRegion(std::uint64_t bytes);
  [[nodiscard]] std::span<std::byte> bytes() const override { return mapping_.bytes(); }
  [[nodiscard]] bool shared() const override { return true; }
  [[nodiscard]] const FileDescriptor& file() const { return file_; }

 private:
  FileDescriptor file_;
  Mapping mapping_;
};

}  // namespace psbench::transport
