#include "psbench/transport/registry.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "psbench/transport/shm/shm_transport.h"
#include "psbench/transport/tcp/tcp_transport.h"

namespace psbench::transport {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModulePrefix = "psbench-";

// The project's own modules, which a build may lack, and what each needs.
const std::map<std::string, std::string> kOptionalModules{
#include "optional_modules.inc"
};

std::vector<fs::path> module_folders() {
  std::vector<fs::path> folders;
  const char* variable = std::getenv("PSBENCH_MODULE_PATH");
  std::istringstream list(variable != nullptr ? variable : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  const fs::path beside = fs::read_symlink("/proc/self/exe").parent_path();
  // An uninstalled copy may be in /tmp, where any user could have created ../lib.
  const bool installed = beside.filename() == "bin";
  folders.push_back(installed ? beside.parent_path() / "lib/psbench" : beside / "modules");
  if (installed) folders.push_back(beside / "modules");
  return folders;
}

// Calls dlopen() and restores the signal handlers, which libraries replace as they load. UCX's
// handler keeps SIGHUP from ending the process, and a dependency of libfabric takes SIGINT.
void* open_keeping_signals(const fs::path& file) {
  std::map<int, struct sigaction> actions;
  for (const int signal : {SIGHUP, SIGINT, SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM})
    ::sigaction(signal, nullptr, &actions[signal]);
  void* module = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  for (const auto& [signal, action] : actions) ::sigaction(signal, &action, nullptr);
  return module;
}

void* load_module(const std::string& name) {
  const auto files = module_files();
  if (!files.contains(name)) {
    throw Unavailable(fmt::format("its module was not built; install {}, and build psbench again",
                                  kOptionalModules.at(name)));
  }
  const fs::path& file = files.at(name);
  // A module is never unloaded, because its libraries start threads and patch the allocator.
  void* module = open_keeping_signals(file);
  if (module == nullptr) {
    throw Unavailable(
        fmt::format("its module does not load ({}); install that library, or add "
                    "its folder to LD_LIBRARY_PATH",
                    ::dlerror()));
  }
  auto* version = reinterpret_cast<int (*)()>(::dlsym(module, "psbench_interface_version"));

  if (version == nullptr || ::dlsym(module, "psbench_transport") == nullptr) {
    throw Unavailable(fmt::format("{} is not a transport module: it lacks PSBENCH_TRANSPORT_MODULE",
                                  file.string()));
  }
  if (version() != kInterfaceVersion) {
    throw Unavailable(
        fmt::format("{} was built for transport interface {}, and this psbench has "
                    "{}; rebuild it against this psbench's headers",
                    file.string(), version(), kInterfaceVersion));
  }
  return module;
}

std::map<std::string, Traits>& known_traits() {
  static std::map<std::string, Traits> traits;
  return traits;
}

bool unknown_names_accepted = false;

Traits load_traits(const std::string& name) {
  if (name == "tcp") return tcp::traits();
  if (name == "shm") return shm::traits();
  find_transport(name);
  Traits traits;
  if (auto* describe = reinterpret_cast<void (*)(Traits*)>(
          ::dlsym(load_module(name), "psbench_transport_traits"))) {
    describe(&traits);
  }
  return traits;
}

}  // namespace

std::map<std::string, fs::path> module_files() {
  std::map<std::string, fs::path> files;
  for (const fs::path& folder : module_folders()) {
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(folder, absent)) {
      const std::string stem = entry.path().stem();
      if (entry.path().extension() == ".so" && stem.starts_with(kModulePrefix)) {
        files.emplace(stem.substr(kModulePrefix.size()), entry.path());
      }
    }
  }
  return files;
}

std::vector<std::string> transport_names() {
  std::vector<std::string> names{"tcp", "shm"};
  const auto add = [&](const std::string& name) {
    if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
  };
  for (const auto& [name, needs] : kOptionalModules) add(name);
  for (const auto& [name, file] : module_files()) add(name);
  return names;
}

void accept_unknown_transports() { unknown_names_accepted = true; }

bool accepts_unknown_transports() { return unknown_names_accepted; }

const Transport& find_transport(const std::string& name) {
  if (name == "tcp") return tcp::transport();
  if (name == "shm") return shm::transport();
  const std::vector<std::string> names = transport_names();
  if (std::find(names.begin(), names.end(), name) == names.end()) {
    if (unknown_names_accepted) throw Unavailable("this psbench has no such module");
    throw BadOption(fmt::format("unknown transport '{}': use {}", name, fmt::join(names, ", ")));
  }
  return *reinterpret_cast<const Transport* (*)(SchedulerLookup)>(
      ::dlsym(load_module(name), "psbench_transport"))([] { return thread_scheduler(); });
}

const Traits& find_traits(const std::string& name) {
  if (!known_traits().contains(name)) known_traits()[name] = load_traits(name);
  return known_traits().at(name);
}

const std::map<std::string, Traits>& traits_in_use() { return known_traits(); }

void* find_gpu_function(const char* name) {
  void* function = ::dlsym(load_module("cuda-ipc"), name);
  if (function == nullptr)
    throw Unavailable(fmt::format("the CUDA module lacks {}; rebuild it", name));
  return function;
}

const GpuDriver& find_gpu_driver() {
  return *reinterpret_cast<const GpuDriver* (*)()>(find_gpu_function("psbench_gpu_driver"))();
}

}  // namespace psbench::transport
