#include "psbench/transport/host_memory.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "psbench/transport/error.h"

namespace psbench::transport {
namespace {

constexpr int kMadviseCollapse = 25;  // Linux 6.1; older C libraries lack the name.

// With base pages of 64 KiB, as on NVIDIA's Grace, a transparent huge page has 512 MiB.
std::uint64_t huge_page_bytes() {
  static const std::uint64_t bytes = [] {
    std::uint64_t size = kHugePageBytes;
    std::ifstream("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size") >> size;
    return std::max(size, kHugePageBytes);
  }();
  return bytes;
}

[[noreturn]] void throw_mapping_failure(std::uint64_t bytes) {
  throw Error(fmt::format("cannot map {} bytes: {}; lower --data-mb or raise `ulimit -v`", bytes,
                          errno_text()));
}

}  // namespace

Mapping::Mapping(std::uint64_t bytes) : Mapping() {
  map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

Mapping::Mapping(const FileDescriptor& file, std::uint64_t bytes, bool writable) : Mapping() {
  map(bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, file.get());
}

std::byte* Mapping::reserve(std::uint64_t bytes) {
  const std::uint64_t alignment = bytes >= huge_page_bytes() ? huge_page_bytes() : kHugePageBytes;
  // The unused ends of the reservation stay inaccessible, and so catch overruns.
  const std::uint64_t reserved = bytes + 2 * alignment;
  void* base =
      ::mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) throw_mapping_failure(bytes);
  reservation_ = {static_cast<std::byte*>(base), reserved};

  return reservation_.data() + alignment - reinterpret_cast<std::uintptr_t>(base) % alignment;
}

void Mapping::map(std::uint64_t bytes, int protection, int flags, int fd) {
  std::byte* start = reserve(bytes);
  if (::mmap(start, bytes, protection, flags | MAP_FIXED, fd, 0) == MAP_FAILED) {
    throw_mapping_failure(bytes);
  }
  bytes_ = {start, bytes};
  ::madvise(start, bytes, MADV_HUGEPAGE);  // This is only a hint; results record what was granted.
}

Mapping::Mapping(Mapping&& other) noexcept { *this = std::move(other); }

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(reservation_, other.reservation_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Mapping::~Mapping() {
  if (!reservation_.empty()) ::munmap(reservation_.data(), reservation_.size());
}

FileDescriptor make_shared_file(std::uint64_t bytes) {
  FileDescriptor file(check_errno(::memfd_create("psbench", MFD_CLOEXEC), "memfd_create"));
  check_errno(::ftruncate(file.get(), static_cast<off_t>(bytes)), "ftruncate");
  return file;
}

void prefer_huge_pages(std::span<std::byte> shared) {
  // Most systems give shared memory no huge pages on a fault, but will collapse it on request
  // once a page of the range exists.
  const std::uint64_t page = huge_page_bytes();
  const std::uint64_t past = reinterpret_cast<std::uintptr_t>(shared.data()) % page;
  for (std::uint64_t at = (page - past) % page; at + page <= shared.size(); at += page) {
    [[maybe_unused]] const std::byte touched = *static_cast<volatile std::byte*>(&shared[at]);
    if (::madvise(&shared[at], page, kMadviseCollapse) != 0 && errno == EINVAL) return;
  }
}

void map_pages_now(std::span<const std::byte> shared) {
  // The kernel's fault-around maps this many bytes at each page fault.
  constexpr std::uint64_t kFaultAround = 64 << 10;
  for (std::uint64_t at = 0; at < shared.size(); at += kFaultAround) [[maybe_unused]]
    const std::byte touched = *static_cast<const volatile std::byte*>(&shared[at]);
}

Mapping huge_page_view(std::span<std::byte> shared) {
  Mapping view;
  std::byte* start = view.reserve(shared.size());
  // An old size of zero duplicates a shared mapping, and fails for any other. The system call is
  // made directly, because the wrappers of memory-tracking libraries may drop the last argument.
  if (::syscall(SYS_mremap, shared.data(), 0, shared.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                start) == -1)
    return {};
  view.bytes_ = {start, shared.size()};
  prefer_huge_pages(view.bytes_);
  return view;
}

SharedRegion::SharedRegion(std::uint64_t bytes)
    : file_(make_shared_file(bytes)), mapping_(file_, bytes, true) {
  prefer_huge_pages(mapping_.bytes());
}

}  // namespace psbench::transport
