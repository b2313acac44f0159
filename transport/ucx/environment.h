// What UCX makes of its surroundings: the user's variables, and a container's limits.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "psbench/transport/file_descriptor.h"

namespace psbench::transport::ucx {

constexpr const char* kVariablePrefix = "UCX_";

/// What a worker takes from /dev/shm, if it has the shared-memory lanes.
constexpr std::uint64_t kDevShmForAWorker = 4'400'000;

/// UCX names the variables that it does not know only in a warning, as its first worker starts.
/// This listens for that.
void listen_for_unused_variables();
std::set<std::string> unused_variables();

/// The lanes that are asked for, as in UCX_TLS, given the value of ucx.tls.
std::string wanted_lanes(const std::string& option);
bool has_shared_memory_lanes(const std::string& lanes);
bool has_rdma_lanes(const std::string& lanes);

/// Whether the cma lane's system calls are allowed. UCX aborts if they are not.
bool can_use_cma();
/// Throws Unavailable if cma was asked for by name.
std::string without_cma(const std::string& lanes);

/// To follow an error, if /dev/shm has no room for `bytes` more. Otherwise empty.
std::string dev_shm_advice(std::uint64_t bytes);

/// UCX 1.22 crashes if it makes a worker once /dev/shm is nearly full. This throws Error if another
/// would not fit. Where room is short, it keeps other tasks from making one until the result is
/// closed.
FileDescriptor hold_room_in_dev_shm();

}  // namespace psbench::transport::ucx
