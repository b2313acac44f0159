// Turns the failures of libibverbs into errors that name the cause and the fix.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <string>

namespace psbench::transport::verbs {

/// Checks the result of a call that returns 0 or a positive errno.
void check_status(int status, const char* call);

/// Throws for a failed call that locks memory, and blames the memlock limit if errno suggests it.
[[noreturn]] void throw_creation_failure(const char* call, std::uint64_t bytes_to_lock);

template <class Handle>
Handle* check_created(Handle* handle, const char* call, std::uint64_t bytes_to_lock = 0) {
  if (handle == nullptr) throw_creation_failure(call, bytes_to_lock);
  return handle;
}

/// `path` describes the two ends, and `evidence` what was seen.
[[noreturn]] void throw_unreachable(const std::string& path, const std::string& evidence);

}  // namespace psbench::transport::verbs
