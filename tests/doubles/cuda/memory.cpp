#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "double.h"
#include "psbench/transport/host_memory.h"

namespace psbench::cuda_double {
namespace {

using transport::FileDescriptor;
using transport::Mapping;

struct Handle {
  pid_t process;
  int fd;
  int device;
  std::uint64_t bytes;
};

struct Allocation {
  Allocation(FileDescriptor memory, std::uint64_t bytes, bool is_import)
      : file(std::move(memory)), backing(file, bytes, true), addresses(bytes), imported(is_import) {
    ::mprotect(addresses.data(), bytes, PROT_NONE);
  }

  FileDescriptor file;
  Mapping backing;
  Mapping addresses;
  bool imported;
  int device = current_device();
};

std::mutex tables_mutex;
std::map<const std::byte*, Allocation> allocations;
std::map<const std::byte*, std::uint64_t> pinned_ranges;

const std::byte* as_address(const void* pointer) { return static_cast<const std::byte*>(pointer); }

void* add_allocation(Allocation allocation) {
  std::byte* address = allocation.addresses.data();
  const std::scoped_lock lock(tables_mutex);
  allocations.emplace(address, std::move(allocation));
  return address;
}

// An importer holds a lock on the file, which a dying one takes a moment to lose.
bool is_open_elsewhere(const Allocation& allocation) {
  if (::flock(allocation.file.get(), LOCK_EX | LOCK_NB) == 0) return false;
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return ::flock(allocation.file.get(), LOCK_EX | LOCK_NB) != 0;
}

// The real driver may fail if two threads open a handle at once. The sleep makes that likely here.
bool overlaps_another_import() {
  static std::atomic<int> importing = 0;
  const bool overlaps = importing++ > 0;
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  --importing;
  return overlaps;
}

cudaError_t remove_allocation(void* address, bool imported) {
  const std::scoped_lock lock(tables_mutex);
  const auto found = allocations.find(as_address(address));
  if (found == allocations.end() || found->second.imported != imported) {
    rule_broken("free what was allocated, and close what was opened");
  }
  if (!imported && is_open_elsewhere(found->second))
    rule_broken("importers close before the exporter frees");
  allocations.erase(found);
  return cudaSuccess;
}

}  // namespace

std::byte* backing_of(const void* device, std::uint64_t bytes) {
  const std::scoped_lock lock(tables_mutex);
  auto found = allocations.upper_bound(as_address(device));
  if (found == allocations.begin()) return nullptr;
  const auto& [start, allocation] = *--found;
  const std::uint64_t offset = as_address(device) - start;
  return offset + bytes <= allocation.backing.bytes().size() ? allocation.backing.data() + offset
                                                             : nullptr;
}

bool is_pinned(const void* host, std::uint64_t bytes) {
  const std::scoped_lock lock(tables_mutex);
  auto found = pinned_ranges.upper_bound(as_address(host));
  if (found == pinned_ranges.begin()) return false;
  --found;
  return as_address(host) - found->first + bytes <= found->second;
}

}  // namespace psbench::cuda_double

using namespace psbench::cuda_double;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaMalloc(void** address, size_t bytes) {
  if (has_fault("out-of-memory") && bytes > (4 << 20)) return cudaErrorMemoryAllocation;
  *address = add_allocation({psbench::transport::make_shared_file(bytes), bytes, false});
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) { return remove_allocation(address, false); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = 4 << 20;
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* host, size_t bytes, unsigned /*flags*/) {
  const std::scoped_lock lock(tables_mutex);
  return pinned_ranges.emplace(as_address(host), bytes).second
             ? cudaSuccess
             : cudaErrorHostMemoryAlreadyRegistered;
}

cudaError_t cudaHostUnregister(void* host) {
  const std::scoped_lock lock(tables_mutex);
  if (pinned_ranges.erase(as_address(host)) == 0) rule_broken("unregister what was registered");
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** host, size_t bytes) {
  *host = ::operator new(bytes);
  return cudaHostRegister(*host, bytes, 0);
}

cudaError_t cudaFreeHost(void* host) {
  cudaHostUnregister(host);
  ::operator delete(host);
  return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* address) {
  const std::scoped_lock lock(tables_mutex);
  const auto found = allocations.find(as_address(address));
  if (found == allocations.end() || found->second.imported) return cudaErrorInvalidValue;
  const Allocation& allocation = found->second;
  const Handle contents{::getpid(), allocation.file.get(), allocation.device,
                        allocation.backing.bytes().size()};
  std::memcpy(handle, &contents, sizeof contents);
  return cudaSuccess;
}

cudaError_t cudaIpcOpenMemHandle(void** address, cudaIpcMemHandle_t handle, unsigned flags) {
  Handle contents{};
  std::memcpy(&contents, &handle, sizeof contents);
  if (flags != cudaIpcMemLazyEnablePeerAccess) return cudaErrorInvalidValue;
  if (contents.process == ::getpid()) return cudaErrorDeviceUninitialized;
  if (contents.device != current_device() && has_fault("no-peer-access"))
    return cudaErrorPeerAccessUnsupported;
  if (overlaps_another_import()) return cudaErrorAlreadyMapped;
  const std::string path =
      "/proc/" + std::to_string(contents.process) + "/fd/" + std::to_string(contents.fd);
  FileDescriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file || ::flock(file.get(), LOCK_SH | LOCK_NB) != 0) return cudaErrorInvalidResourceHandle;
  *address = add_allocation({std::move(file), contents.bytes, true});
  return cudaSuccess;
}

cudaError_t cudaIpcCloseMemHandle(void* address) { return remove_allocation(address, true); }

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
