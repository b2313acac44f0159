#include "psbench/bench/machine/libraries.h"

#include <gnu/lib-names.h>
#include <link.h>

#include <filesystem>

namespace psbench::bench {
namespace {

results::Facts all_loaded_libraries() {
  std::vector<std::filesystem::path> files;
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* found) {
        static_cast<decltype(files)*>(found)->emplace_back(object->dlpi_name);
        return 0;
      },
      &files);
  results::Facts libraries;
  for (const std::filesystem::path& file : files) {
    std::error_code no_file;  // The program itself and the kernel's vDSO have no path.
    const std::filesystem::path real = std::filesystem::canonical(file, no_file);
    if (!no_file) libraries[file.filename()] = real;
  }
  return libraries;
}

}  // namespace

LoadedLibraries::LoadedLibraries() : system_libraries_(all_loaded_libraries()) {
  const auto folder = std::filesystem::path(system_libraries_[LIBC_SO]).parent_path();
  std::erase_if(system_libraries_, [&](const auto& library) {
    return std::filesystem::path(library.second).parent_path() != folder;
  });
}

results::Facts LoadedLibraries::list() const {
  results::Facts libraries = all_loaded_libraries();
  for (const auto& [name, file] : system_libraries_) libraries.erase(name);
  return libraries;
}

}  // namespace psbench::bench
