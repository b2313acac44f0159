#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace psbench::results {

/// Where output goes: a file, a device or pipe, or standard output for "-".
class OutputFile {
 public:
  /// Throws FileError if a later write would fail. Changes nothing.
  explicit OutputFile(const std::string& name);

  /// Whether write() replaces what was written before. A stream takes one write only.
  [[nodiscard]] bool rewritable() const { return rewritable_; }

  /// A file is replaced atomically: a reader, or a crash, finds the old text or the new.
  void write(std::string_view text) const;

 private:
  [[nodiscard]] std::filesystem::path temporary() const;
  [[noreturn]] void fail(int code) const;

  std::string name_;
  std::filesystem::path path_;
  bool rewritable_ = false;
};

}  // namespace psbench::results
