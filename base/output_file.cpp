#include "psbench/base/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "psbench/base/errors.h"
#include "psbench/base/interrupt.h"

namespace psbench {
namespace {

namespace fs = std::filesystem;

bool is_open_as(const fs::path& path, int fd) {
  struct stat named{};
  struct stat open{};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(fd, &open) == 0 &&
         named.st_dev == open.st_dev && named.st_ino == open.st_ino;
}

// Renaming a new file over such a name would cut off the process that has it open.
bool names_a_descriptor(const std::string& name) {
  return name.starts_with("/dev/std") || name.starts_with("/dev/fd/") ||
         name.starts_with("/proc/self/fd/");
}

// Unlike canonical(), it follows a link whose target is not there yet.
fs::path target_of(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code absent;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, absent); ++links)
    path = path.parent_path() / fs::read_symlink(path, absent);
  return path;
}

// On a file system without locks, this returns false.
bool locked_by_another(int fd) {
  return ::flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

}  // namespace

bool names_standard_output(const std::string& name) {
  if (name == "-" || name == "/dev/stdout" || name == "/dev/fd/1" || name == "/proc/self/fd/1")
    return true;
  // /dev/null or a terminal may be the same file as standard output without conflict.
  std::error_code absent;
  return !fs::is_character_file(name, absent) && is_open_as(name, STDOUT_FILENO);
}

OutputFile::OutputFile(const std::string& name) : name_(name), path_(name) {
  if (name == "-") return;
  std::error_code problem;
  const fs::file_status status = fs::status(path_, problem);
  if (problem == std::errc::too_many_symbolic_link_levels) refuse(ELOOP);
  if (fs::is_directory(status) || !path_.has_filename()) refuse(EISDIR);
  if (fs::exists(status) && ::access(path_.c_str(), W_OK) != 0) refuse(errno);
  rewritable_ = !fs::exists(status) || (fs::is_regular_file(status) && !names_a_descriptor(name));
  if (!rewritable_) return;

  path_ = target_of(path_);  // Replace a symlink's target, not the symlink.
  if (!Stream(std::fopen(temporary().c_str(), "wxe"))) {
    if (errno == ENOSPC || errno == EDQUOT) fail(errno);
    refuse(errno);
  }
  fs::remove(temporary());
}

bool OutputFile::has_contents() const {
  std::error_code absent;
  return rewritable_ && fs::file_size(path_, absent) > 0 && !absent;
}

void OutputFile::claim() {
  claims_ = true;
  // Loop, because the lock's holder may replace the file just as this process locks it.
  while (rewritable_ && !(open_ && is_open_as(path_, ::fileno(open_.get())))) {
    open_.reset(std::fopen(path_.c_str(), "r+e"));
    if (!open_) return;
    if (locked_by_another(::fileno(open_.get()))) {
      open_.reset();
      throw FileError(fmt::format(
          "another psbench is writing '{}'; wait for it to end, or choose another file", name_));
    }
  }
}

void OutputFile::write(std::string_view text) {
  if (rewritable_) {
    replace(text);
  } else {
    append(text);
  }
  written_ = true;
}

void OutputFile::append(std::string_view text) {
  if (name_ == "-") return put(STDOUT_FILENO, text);
  if (rewritable_ && !std::exchange(written_, true)) return replace(text);
  if (!open_) open_stream();
  put(::fileno(open_.get()), text);
}

void OutputFile::replace(std::string_view text) {
  Stream file(std::fopen(temporary().c_str(), "wxe"));
  if (!file) fail(errno);
  const int fd = ::fileno(file.get());
  try {
    if (struct stat old{}; ::stat(path_.c_str(), &old) == 0) {
      // These may fail: only root may keep another's ownership, and some file systems lack modes.
      std::ignore = ::fchown(fd, old.st_uid, old.st_gid);
      ::fchmod(fd, old.st_mode & ALLPERMS);
    }
    put(fd, text);
    if (::fdatasync(fd) != 0) fail(errno);
    if (claims_) {
      ::flock(fd, LOCK_EX | LOCK_NB);
      // If two processes start together, link() lets only one of them create the file.
      if (!open_ && ::link(temporary().c_str(), path_.c_str()) != 0) claim();
    }
    if (std::rename(temporary().c_str(), path_.c_str()) != 0) fail(errno);
  } catch (const std::exception&) {
    ::unlink(temporary().c_str());
    throw;
  }
  ::unlink(temporary().c_str());  // The temporary name still exists if link() made the file.
  open_ = std::move(file);
}

// Polls for a FIFO's reader, because a blocking open() would miss a signal that came before it.
void OutputFile::open_stream() {
  constexpr int kRetryMilliseconds = 20;
  int fd = -1;
  while ((fd = ::open(path_.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC)) < 0) {
    if (errno != ENXIO || !fs::is_fifo(path_)) fail(errno);
    throw_if_interrupted();
    ::poll(nullptr, 0, kRetryMilliseconds);
  }
  open_.reset(::fdopen(fd, "a"));
}

void OutputFile::put(int fd, std::string_view text) const {
  // How long a reader may stall once a stop has been requested.
  constexpr int kStallMilliseconds = 1000;
  while (!text.empty()) {
    const ssize_t count = ::write(fd, text.data(), text.size());
    if (count < 0 && errno == EPIPE) throw Interrupted();
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail(errno);
    text.remove_prefix(std::max<ssize_t>(count, 0));
    pollfd room{.fd = fd, .events = POLLOUT};
    while (!text.empty() && ::poll(&room, 1, kStallMilliseconds) <= 0) throw_if_interrupted();
  }
}

fs::path OutputFile::temporary() const {
  return path_.parent_path() / fmt::format(".{}.{}.tmp", path_.filename().string(), ::getpid());
}

void OutputFile::refuse(int code) const {
  throw FileError(
      fmt::format("cannot write '{}': {}; name a file in a folder that you can write to", name_,
                  std::generic_category().message(code)));
}

void OutputFile::fail(int code) const {
  throw WriteError(fmt::format("cannot write {}: {}",
                               name_ == "-" ? "to standard output" : "'" + name_ + "'",
                               std::generic_category().message(code)));
}

}  // namespace psbench
