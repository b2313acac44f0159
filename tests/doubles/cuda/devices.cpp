#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "double.h"

namespace psbench::cuda_double {
namespace {

constexpr int kDevices = 2;
thread_local int attached_device = -1;

}  // namespace

bool has_fault(std::string_view fault) {
  const char* chosen = std::getenv("PSBENCH_DOUBLE");
  return chosen != nullptr && fault == chosen;
}

void rule_broken(const char* rule) {
  std::cerr << "CUDA rule broken: " << rule << "\n";
  std::abort();
}

int current_device() {
  // The real runtime would silently use GPU 0.
  if (attached_device < 0) rule_broken("a thread must choose its device first");
  return attached_device;
}

}  // namespace psbench::cuda_double

using namespace psbench::cuda_double;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cudaGetErrorString(cudaError_t /*error*/) { return "refused by the test double"; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
  attached_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device();
  return cudaSuccess;
}

cudaError_t cudaSetDeviceFlags(unsigned /*flags*/) { return cudaSuccess; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {.name = "a test double, not a GPU"};
  properties->major = 9999;
  properties->uuid.bytes[0] = static_cast<char>(0xD0 + device);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int /*device*/) {
  *value = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char* address, int size, int device) {
  return std::snprintf(address, size, "ffff:ff:%02x.0", device) < size ? cudaSuccess
                                                                       : cudaErrorInvalidValue;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  *can = device != peer && !has_fault("no-peer-access") ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* /*symbol*/, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* found) {
  *function = nullptr;
  *found = cudaDriverEntryPointSymbolNotFound;
  return cudaSuccess;
}

cudaError_t cudaDeviceFlushGPUDirectRDMAWrites(cudaFlushGPUDirectRDMAWritesTarget /*target*/,
                                               cudaFlushGPUDirectRDMAWritesScope /*scope*/) {
  return cudaErrorNotSupported;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
