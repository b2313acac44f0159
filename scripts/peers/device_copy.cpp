// device-copy MEGABYTES: prints the MB/s of cudaMemcpy within GPU 0, counting each byte once.
#include <cuda_runtime_api.h>

#include <chrono>
#include <iostream>
#include <string>

int main(int argc, char** argv) {
  constexpr int kPasses = 50;
  if (argc != 2) return 2;
  const double megabytes = std::stod(argv[1]);
  const auto bytes = static_cast<std::size_t>(megabytes * 1e6);

  cudaError_t status = cudaSuccess;
  const auto attempt = [&](cudaError_t result) {
    status = status == cudaSuccess ? result : status;
  };
  void* from = nullptr;
  void* to = nullptr;
  attempt(cudaMalloc(&from, bytes));
  attempt(cudaMalloc(&to, bytes));
  attempt(cudaMemset(from, 0x5A, bytes));
  const auto time_copies = [&](int passes) {
    const auto start = std::chrono::steady_clock::now();
    for (int pass = 0; pass < passes; ++pass)
      attempt(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice));
    attempt(cudaDeviceSynchronize());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  time_copies(2);
  const double seconds = time_copies(kPasses);
  if (status != cudaSuccess) {
    std::cerr << "device-copy: " << cudaGetErrorString(status) << "\n";
    return 1;
  }
  std::cout << std::fixed << kPasses * megabytes / seconds << "\n";
}
