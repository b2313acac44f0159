#pragma once

#include <zlib.h>

#include <streambuf>
#include <string>

#include "psbench/base/text_file.h"
#include "psbench/transport/owned.h"

namespace psbench::bench {

/// Reads a file through zlib, which passes one that is not gzipped as it is. "-" is standard input.
/// It throws FileError, also once the file has exceeded kTraceFile.
class GzipInput final : public std::streambuf {
 public:
  explicit GzipInput(std::string name);

  [[nodiscard]] bool begins_with_json();
  std::string read_rest(FileLimit limit);

 private:
  int_type underflow() override;

  std::string name_;
  transport::Owned<gzFile_s, gzclose> file_;
  std::string block_ = std::string(256 << 10, '\0');
  std::uint64_t bytes_read_ = 0;
};

}  // namespace psbench::bench
