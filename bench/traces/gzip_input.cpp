#include "psbench/bench/traces/gzip_input.h"

#include <fmt/format.h>

#include <system_error>

#include "psbench/base/errors.h"

namespace psbench::bench {

GzipInput::GzipInput(std::string name)
    : name_(std::move(name)), file_(gzopen(name_ == "-" ? "/dev/stdin" : name_.c_str(), "rbe")) {
  if (!file_) {
    throw FileError(
        fmt::format("cannot read '{}': {}", name_, std::generic_category().message(errno)));
  }
}

GzipInput::int_type GzipInput::underflow() {
  const int got = gzread(file_.get(), block_.data(), block_.size());
  int status = Z_OK;
  const std::string_view problem = gzerror(file_.get(), &status);
  if (status != Z_OK) {
    throw FileError(fmt::format("cannot read '{}':{}; copy it again", name_,
                                problem.substr(problem.rfind(':') + 1)));
  }
  check_file_size(name_, bytes_read_ += got, kTraceFile);
  setg(block_.data(), block_.data(), block_.data() + got);
  return got == 0 ? traits_type::eof() : traits_type::to_int_type(block_[0]);
}

bool GzipInput::begins_with_json() {
  sgetc();
  const std::string_view start(gptr(), egptr());
  const std::size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return first != std::string_view::npos && start[first] == '{';
}

std::string GzipInput::read_rest(FileLimit limit) {
  std::string bytes;
  for (; sgetc() != traits_type::eof(); setg(egptr(), egptr(), egptr())) {
    check_file_size(name_, bytes_read_, limit);
    bytes.append(gptr(), egptr());
  }
  return bytes;
}

}  // namespace psbench::bench
