#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "psbench/transport/error.h"

namespace psbench::bench {

/// A new folder that only this user can enter. It is removed with this object.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent) {
    std::string name = std::filesystem::absolute(parent) / "psbench-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) {
      throw transport::Error("cannot make a folder in " + parent.string() + ": " +
                             transport::errno_text());
    }
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace psbench::bench
