#pragma once

#include <cstdint>
#include <span>

#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/region.h"

namespace psbench::transport {

/// An mmap() that is aligned for huge pages, and uses them where the kernel offers them.
class Mapping {
 public:
  Mapping() = default;
  /// Private, zeroed memory. A page is placed when it is first touched.
  explicit Mapping(std::uint64_t bytes);
  /// The start of a file made by make_shared_file().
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

/// Shared memory with no name: it takes no room in /dev/shm and dies with its last user.
FileDescriptor make_shared_file(std::uint64_t bytes);

/// Backs a shared mapping with huge pages if the kernel can. The calling thread places them.
void prefer_huge_pages(std::span<std::byte> shared);

/// A second, aligned mapping of shared memory that a library mapped where huge pages don't fit,
/// with prefer_huge_pages() applied. Empty if the memory is not shared or does not start a page.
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
