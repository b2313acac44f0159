// Preloaded into psbench, this counts the calls that send a payload of PSBENCH_CHUNK_BYTES to a
// socket or through UCX, in the file PSBENCH_CALL_COUNT. With PSBENCH_TAMPER, it loses one call,
// repeats it, or swaps its payload with the next one's.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string>

namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::atomic<std::uint64_t>& calls_of_all_processes() {
  static void* const shared = [] {
    const int file = ::open(variable("PSBENCH_CALL_COUNT").c_str(), O_RDWR | O_CLOEXEC);
    void* mapped =
        ::mmap(nullptr, sizeof(std::uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    ::close(file);
    return mapped;
  }();
  return *static_cast<std::atomic<std::uint64_t>*>(shared);
}

// call(distance) sends the payload that lies so many bytes after the right one.
template <class Result, class Call>
Result tamper(std::size_t size, Result as_if_sent, Call call) {
  static const std::size_t chunk = std::stoul(variable("PSBENCH_CHUNK_BYTES"));
  static const std::string fault = variable("PSBENCH_TAMPER");
  static const std::uint64_t target = std::stoul("0" + variable("PSBENCH_TAMPERED_CALL"));
  if (size != chunk) return call(0);
  const std::uint64_t number = calls_of_all_processes()++;
  const auto distance = static_cast<std::ptrdiff_t>(size);
  if (fault == "lose" && number == target) return as_if_sent;
  if (fault == "repeat" && number == target) call(0);
  if (fault == "swap" && number == target) return call(distance);
  if (fault == "swap" && number == target + 1) return call(-distance);
  return call(0);
}

template <class Function>
Function* real(Function* /*wrapper*/, const char* library, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(::dlopen(library, RTLD_NOW | RTLD_NOLOAD), name));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t send(int socket, const void* data, std::size_t size, int flags) {
  static const auto next = real(send, "libc.so.6", "send");
  // Only control messages have this flag, and one of them may be as long as a chunk.
  if ((flags & MSG_DONTWAIT) != 0) return next(socket, data, size, flags);
  return tamper<ssize_t>(size, static_cast<ssize_t>(size), [&](std::ptrdiff_t distance) {
    return next(socket, static_cast<const char*>(data) + distance, size, flags);
  });
}

extern "C" ssize_t sendfile(int socket, int file, off_t* offset, std::size_t size) noexcept {
  static const auto next = real(sendfile, "libc.so.6", "sendfile");
  const auto sent = tamper<ssize_t>(size, static_cast<ssize_t>(size), [&](std::ptrdiff_t distance) {
    off_t from = *offset + distance;
    return next(socket, file, &from, size);
  });
  if (sent > 0) *offset += sent;
  return sent;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

extern "C" void* ucp_am_send_nbx(void* endpoint, unsigned id, const void* header,
                                 std::size_t header_size, const char* data, std::size_t size,
                                 const void* parameters) {
  static const auto next = real(ucp_am_send_nbx, "libucp.so.0", "ucp_am_send_nbx");
  return tamper<void*>(size, nullptr, [&](std::ptrdiff_t distance) {
    return next(endpoint, id, header, header_size, data + distance, size, parameters);
  });
}

extern "C" void* ucp_tag_send_nbx(void* endpoint, const char* data, std::size_t size,
                                  std::uint64_t tag, const void* parameters) {
  static const auto next = real(ucp_tag_send_nbx, "libucp.so.0", "ucp_tag_send_nbx");
  return tamper<void*>(size, nullptr, [&](std::ptrdiff_t distance) {
    return next(endpoint, data + distance, size, tag, parameters);
  });
}

extern "C" void* ucp_put_nbx(void* endpoint, const char* data, std::size_t size,
                             std::uint64_t address, void* key, const void* parameters) {
  static const auto next = real(ucp_put_nbx, "libucp.so.0", "ucp_put_nbx");
  return tamper<void*>(size, nullptr, [&](std::ptrdiff_t distance) {
    return next(endpoint, data + distance, size, address, key, parameters);
  });
}
