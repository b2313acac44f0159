#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "psbench/transport/traits.h"

namespace psbench::transport {

constexpr const char* kDefaultTransport = "tcp";

/// Maps each module's name to its file. If several folders have the name, the first wins.
std::map<std::string, std::filesystem::path> module_files();

/// Every transport that can be asked for, whether or not it can run here.
std::vector<std::string> transport_names();

/// Makes an unknown transport name no usage error: find_transport() then throws Unavailable for it.
/// This is for a process that only passes cases on to other programs, which may have more modules.
void accept_unknown_transports();
bool accepts_unknown_transports();

/// Loads the transport's module on first use, and keeps it loaded. Throws BadOption for an
/// unknown name, and Unavailable for a module that is missing or does not load.
const Transport& find_transport(const std::string& name);

/// Loads the module and throws as find_transport() does.
const Traits& find_traits(const std::string& name);

/// The traits of every transport that find_traits() has been called for.
const std::map<std::string, Traits>& traits_in_use();

/// Both functions load the CUDA module, and throw Unavailable if they cannot.
const GpuDriver& find_gpu_driver();
void* find_gpu_function(const char* name);

}  // namespace psbench::transport
