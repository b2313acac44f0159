#include "psbench/results/output_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <memory>

#include "psbench/results/error.h"

namespace psbench::results {
namespace {

namespace fs = std::filesystem;

struct CloseStream {
  void operator()(std::FILE* stream) const { static_cast<void>(std::fclose(stream)); }
};
using Stream = std::unique_ptr<std::FILE, CloseStream>;

bool put(std::FILE* stream, std::string_view text) {
  return stream != nullptr && std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

}  // namespace

OutputFile::OutputFile(const std::string& name) : name_(name), path_(name) {
  if (name == "-") return;
  std::error_code absent;
  const fs::file_status status = fs::status(path_, absent);
  if (fs::is_directory(status) || !path_.has_filename()) fail(EISDIR);
  if (fs::exists(status) && ::access(path_.c_str(), W_OK) != 0) fail(errno);
  rewritable_ = !fs::exists(status) || fs::is_regular_file(status);
  if (!rewritable_) return;

  if (fs::exists(status)) path_ = fs::canonical(path_);  // A link stays a link.
  if (!Stream(std::fopen(temporary().c_str(), "wxe"))) fail(errno);
  fs::remove(temporary());
}

void OutputFile::write(std::string_view text) const {
  if (!rewritable_) {
    const Stream device(name_ == "-" ? nullptr : std::fopen(path_.c_str(), "we"));
    if (!put(name_ == "-" ? stdout : device.get(), text)) fail(errno);
    return;
  }
  const Stream file(std::fopen(temporary().c_str(), "wxe"));
  if (put(file.get(), text) && ::fdatasync(::fileno(file.get())) == 0 &&
      std::rename(temporary().c_str(), path_.c_str()) == 0) {
    return;
  }
  const int code = errno;
  ::unlink(temporary().c_str());
  fail(code);
}

fs::path OutputFile::temporary() const {
  return path_.parent_path() / fmt::format(".{}.{}.tmp", path_.filename().string(), ::getpid());
}

void OutputFile::fail(int code) const {
  throw FileError(
      fmt::format("cannot write '{}': {}; name a file in a folder that you can write to", name_,
                  std::generic_category().message(code)));
}

}  // namespace psbench::results
