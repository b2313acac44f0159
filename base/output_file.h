#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace psbench {

/// Whether this is "-", or another name for where standard output goes.
bool names_standard_output(const std::string& name);

/// Where output goes: a file, a device or pipe, or standard output for "-". Writing throws
/// WriteError, or Interrupted if a pipe's reader has gone or a signal ends the wait for one.
class OutputFile {
 public:
  /// Throws FileError if it could never be written. Changes nothing.
  explicit OutputFile(const std::string& name);

  /// Whether write() replaces what was written before. A stream takes one write only.
  [[nodiscard]] bool rewritable() const { return rewritable_; }
  /// Whether it is a regular file that is not empty.
  [[nodiscard]] bool has_contents() const;

  /// Locks the file against other psbench processes while this object lives, and throws FileError
  /// if one holds the lock. A file that does not exist yet is locked by the first write.
  void claim();

  /// A file is replaced atomically, and keeps its mode: a reader, or a crash, finds the old text or
  /// the new.
  void write(std::string_view text);
  /// The first call acts as write(); later calls append.
  void append(std::string_view text);

 private:
  struct Close {
    void operator()(std::FILE* stream) const { static_cast<void>(std::fclose(stream)); }
  };
  using Stream = std::unique_ptr<std::FILE, Close>;

  void replace(std::string_view text);
  void open_stream();
  void put(int fd, std::string_view text) const;
  [[nodiscard]] std::filesystem::path temporary() const;
  [[noreturn]] void refuse(int code) const;
  [[noreturn]] void fail(int code) const;

  std::string name_;
  std::filesystem::path path_;
  bool rewritable_ = false;
  bool claims_ = false;
  bool written_ = false;
  Stream open_;  // The lock of claim() is held on this stream too.
};

/// Writes to standard output at once, and throws as an OutputFile does.
inline void print(std::string_view text) { OutputFile("-").write(text); }

}  // namespace psbench
