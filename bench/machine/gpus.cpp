#include "psbench/bench/machine/gpus.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "psbench/transport/registry.h"

namespace psbench::bench {

std::vector<transport::Device> select_gpus(const std::vector<std::string>& wanted) {
  std::vector<transport::Device> visible = transport::find_gpu_driver().gpus();
  if (wanted.empty()) return visible;
  std::vector<transport::Device> selected;
  for (const std::string& name : wanted) {
    std::vector<std::string> choices;
    const std::size_t before = selected.size();
    for (const transport::Device& gpu : visible) {
      const std::string number = std::to_string(choices.size());
      if (name == number || gpu.name.starts_with(name)) selected.push_back(gpu);
      choices.push_back(fmt::format("{} ({})", number, gpu.name));
    }
    if (selected.size() != before + 1) {
      throw transport::Unavailable(fmt::format("--gpus {} does not name one GPU; choose from {}",
                                               name, fmt::join(choices, ", ")));
    }
  }
  return selected;
}

std::unique_ptr<kernels::Kernels> make_kernels(const transport::Gpu* gpu) {
  if (gpu == nullptr) return kernels::make_cpu_kernels();
  auto* make = reinterpret_cast<kernels::Kernels* (*)()>(
      transport::find_gpu_function("psbench_make_gpu_kernels_3"));
  std::unique_ptr<kernels::Kernels> made(make());
  // This launches a kernel, and so fails early if the module has no code for this GPU.
  made->make_checker()->collect();
  return made;
}

}  // namespace psbench::bench
