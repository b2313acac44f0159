#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "psbench/transport/traits.h"

namespace psbench::transport {

constexpr const char* kDefaultTransport = "tcp";

/// By name. The first folder that has a name wins.
std::map<std::string, std::filesystem::path> module_files();

/// Every transport that can be asked for, whether or not it can run here.
std::vector<std::string> transport_names();

/// For a process that only passes cases on to other programs, which may have more modules. After
/// this call an unknown name is no error, and find_transport() throws Unavailable for it.
void accept_unknown_transports();
bool accepts_unknown_transports();

/// Loads the transport's module on first use, and keeps it loaded. Throws BadOption for an
/// unknown name, and Unavailable for a module that is missing or does not load.
const Transport& find_transport(const std::string& name);

/// Loads the module and throws as find_transport() does.
const Traits& find_traits(const std::string& name);

/// Of the transports that find_traits() has been asked for.
const std::map<std::string, Traits>& traits_in_use();

/// These two load the CUDA module, and throw Unavailable if they cannot.
const GpuDriver& find_gpu_driver();
void* find_gpu_function(const char* name);

}  // namespace psbench::transport
