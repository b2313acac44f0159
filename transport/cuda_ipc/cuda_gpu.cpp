#include "psbench/transport/cuda_ipc/cuda_gpu.h"

#include <cuda.h>
#include <fmt/format.h>

#include <array>

#include "psbench/transport/owned.h"

namespace psbench::transport::cuda_ipc {
namespace {

// cudaMalloc packs smaller allocations together, and a handle would expose the neighbours.
constexpr std::uint64_t kAllocationUnit = 2 << 20;
// The compute capability by which the runtime has always marked an emulated device.
constexpr int kEmulatedCapability = 9999;

std::uint64_t rounded_up(std::uint64_t bytes) {
  return (bytes + kAllocationUnit - 1) / kAllocationUnit * kAllocationUnit;
}

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

cudaDeviceProp properties_of(int ordinal) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "cudaGetDeviceProperties");
  return properties;
}

std::string pci_address_of(int ordinal) {
  std::array<char, 32> address{};
  check_cuda(cudaDeviceGetPCIBusId(address.data(), address.size(), ordinal),
             "cudaDeviceGetPCIBusId");
  return address.data();
}

// The memory transfers data on both edges of its clock.
double memory_gb_per_s(int ordinal) {
  int kilohertz = 0;
  check_cuda(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, ordinal),
             "cudaDeviceGetAttribute");
  return 2.0 * kilohertz * properties_of(ordinal).memoryBusWidth / 8 / 1e6;
}

int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  // The runtime also reports an insufficient driver when there is no driver at all.
  if (driver_version() == 0 || status == cudaErrorStubLibrary) {
    throw Unavailable("there is no NVIDIA driver; install one, or start the container with --gpus");
  }
  if (status == cudaErrorInsufficientDriver) {
    throw Unavailable(
        fmt::format("the NVIDIA driver is for CUDA {}, and psbench was built with {}; upgrade the "
                    "driver, or build with an older toolkit",
                    version_text(driver_version()), version_text(CUDART_VERSION)));
  }
  throw Unavailable(fmt::format("no GPU is visible ({}); check nvidia-smi and CUDA_VISIBLE_DEVICES",
                                cudaGetErrorString(status)));
}

// Looks up a driver API function without linking to the driver. Returns null if it is missing.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  cudaDriverEntryPointQueryResult found{};
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, &found);
  return status == cudaSuccess ? reinterpret_cast<Function*>(function) : nullptr;
}

class DeviceRegion final : public Region {
 public:
  explicit DeviceRegion(std::uint64_t bytes) : size_(bytes) {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, rounded_up(bytes));
    if (status == cudaErrorMemoryAllocation) {
      std::size_t free = 0;
      std::size_t total = 0;
      cudaMemGetInfo(&free, &total);
      throw Error(fmt::format(
          "the GPU is out of memory: {} MB more are needed, and {} of {} MB are free; lower "
          "--data-mb, or spread the tasks with --gpus",
          rounded_up(bytes) / 1'000'000, free / 1'000'000, total / 1'000'000));
    }
    check_cuda(status, "cudaMalloc");
    memory_.reset(static_cast<std::byte*>(memory));
  }

  [[nodiscard]] std::span<std::byte> bytes() const override { return {memory_.get(), size_}; }
  [[nodiscard]] MemoryKind kind() const override { return MemoryKind::Cuda; }

 private:
  Owned<std::byte, cudaFree> memory_;
  std::uint64_t size_;
};

class EventMarker final : public Gpu::Marker {
 public:
  explicit EventMarker(bool may_spin) {
    cudaEvent_t event = nullptr;
    check_cuda(cudaEventCreateWithFlags(
                   &event, cudaEventDisableTiming | (may_spin ? 0 : cudaEventBlockingSync)),
               "cudaEventCreateWithFlags");
    event_.reset(event);
  }

  void place() override {
    check_cuda(cudaEventRecord(event_.get(), cudaStreamPerThread), "cudaEventRecord");
  }
  void wait() override { check_cuda(cudaEventSynchronize(event_.get()), "cudaEventSynchronize"); }

  bool reached() override {
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status != cudaErrorNotReady) check_cuda(status, "cudaEventQuery");
    return status == cudaSuccess;
  }

 private:
  Owned<CUevent_st, cudaEventDestroy> event_;
};

class CudaGpu final : public Gpu {
 public:
  CudaGpu(int ordinal, bool may_spin)
      : ordinal_(ordinal), may_spin_(may_spin), properties_(properties_of(ordinal)) {
    attach_thread();
    check_cuda(
        cudaSetDeviceFlags(may_spin ? cudaDeviceScheduleSpin : cudaDeviceScheduleBlockingSync),
        "cudaSetDeviceFlags");
  }

  void attach_thread() override {
    const cudaError_t status = cudaSetDevice(ordinal_);
    if (status == cudaErrorDevicesUnavailable) {
      throw Error(
          "the GPU is in exclusive mode and in use; give each task its own with --gpus, or run "
          "`nvidia-smi -c DEFAULT`");
    }
    check_cuda(status, "cudaSetDevice");
  }

  std::unique_ptr<Region> allocate(std::uint64_t bytes) override {
    return std::make_unique<DeviceRegion>(bytes);
  }

  std::shared_ptr<void> pin(std::span<std::byte> host) override {
    check_cuda(cudaHostRegister(host.data(), host.size(), cudaHostRegisterDefault),
               "cudaHostRegister");
    return {host.data(), CallOnRelease<cudaHostUnregister>()};
  }

  void copy(std::byte* to, const std::byte* from, std::uint64_t bytes) override {
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread),
               "cudaMemcpyAsync");
  }

  std::unique_ptr<Marker> make_marker() override {
    return std::make_unique<EventMarker>(may_spin_);
  }
  void finish() override {
    check_cuda(cudaStreamSynchronize(cudaStreamPerThread), "cudaStreamSynchronize");
  }

  FileDescriptor share_with_nic(std::span<std::byte> region) override {
    const auto address = reinterpret_cast<CUdeviceptr>(region.data());
    if (auto* set = driver_function<decltype(cuPointerSetAttribute)>("cuPointerSetAttribute")) {
      const unsigned enabled = 1;
      if (set(&enabled, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address) != CUDA_SUCCESS)
        throw Error("cuPointerSetAttribute cannot set SYNC_MEMOPS");
    }
    auto* export_range =
        driver_function<decltype(cuMemGetHandleForAddressRange)>("cuMemGetHandleForAddressRange");
    int fd = -1;
    const bool exported = export_range != nullptr &&
                          export_range(&fd, address, rounded_up(region.size()),
                                       CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) == CUDA_SUCCESS;
    return FileDescriptor(exported ? fd : -1);
  }

  void see_nic_writes() override {
    if (properties_.gpuDirectRDMAWritesOrdering >= cudaGPUDirectRDMAWritesOrderingOwner ||
        (properties_.gpuDirectRDMAFlushWritesOptions & cudaFlushGPUDirectRDMAWritesOptionHost) ==
            0) {
      return;
    }
    check_cuda(cudaDeviceFlushGPUDirectRDMAWrites(cudaFlushGPUDirectRDMAWritesTargetCurrentDevice,
                                                  cudaFlushGPUDirectRDMAWritesToOwner),
               "cudaDeviceFlushGPUDirectRDMAWrites");
  }

  [[nodiscard]] Facts facts() const override {
    Facts facts{{"gpu.name", properties_.name},
                {"gpu.uuid", uuid_of(ordinal_)},
                {kGpuOrdinalFact, std::to_string(ordinal_)},
                {kGpuPciFact, pci_address_of(ordinal_)},
                {"gpu.memory_gb_per_s", fmt::format("{:.0f}", memory_gb_per_s(ordinal_))},
                {"gpu.driver", version_text(driver_version())},
                {"gpu.runtime", version_text(CUDART_VERSION)}};
    if (properties_.major == kEmulatedCapability) facts[kEmulatedFact] = properties_.name;
    return facts;
  }

 private:
  int ordinal_;
  bool may_spin_;
  cudaDeviceProp properties_;
};

class CudaDriver final : public GpuDriver {
 public:
  [[nodiscard]] std::vector<Device> gpus() const override {
    std::vector<Device> gpus(count_gpus());
    for (int ordinal = 0; Device & gpu : gpus) {
      gpu = {uuid_of(ordinal), pci_address_of(ordinal)};
      ++ordinal;
    }
    return gpus;
  }

  [[nodiscard]] std::unique_ptr<Gpu> open(const std::string& uuid, bool may_spin) const override {
    const auto ordinal = ordinal_of(uuid);
    if (!ordinal) throw Error(fmt::format("{} is not visible to this process", uuid));
    return std::make_unique<CudaGpu>(*ordinal, may_spin);
  }
};

}  // namespace

void check_cuda(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  throw Error(fmt::format("{}: {}{}", call, cudaGetErrorString(status),
                          status == cudaErrorMemoryAllocation
                              ? "; each task needs about 500 MB of the GPU besides its tensors"
                              : ""));
}

std::string uuid_of(int ordinal) {
  std::string uuid = "GPU";
  for (int position = 0; const char byte : properties_of(ordinal).uuid.bytes) {
    const bool starts_group =
        position == 0 || (position >= 4 && position <= 10 && position % 2 == 0);
    uuid += fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<unsigned char>(byte));
    ++position;
  }
  return uuid;
}

std::optional<int> ordinal_of(const std::string& uuid) {
  for (int ordinal = 0, count = count_gpus(); ordinal < count; ++ordinal) {
    if (uuid_of(ordinal) == uuid) return ordinal;
  }
  return std::nullopt;
}

int current_ordinal() {
  int ordinal = 0;
  check_cuda(cudaGetDevice(&ordinal), "cudaGetDevice");
  return ordinal;
}

}  // namespace psbench::transport::cuda_ipc

extern "C" const psbench::transport::GpuDriver* psbench_gpu_driver() {
  static const psbench::transport::cuda_ipc::CudaDriver driver;
  return &driver;
}
