#include "psbench/base/text_file.h"

#include <fmt/format.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <filesystem>
#include <fstream>

#include "psbench/base/errors.h"
#include "psbench/base/units.h"

namespace psbench {
namespace {

// Converts to UTF-8 according to the byte-order mark. Without one, the bytes are unchanged.
std::string decoded(std::string bytes) {
  UErrorCode status = U_ZERO_ERROR;
  std::int32_t mark = 0;
  const auto size = static_cast<std::int32_t>(std::min<std::size_t>(bytes.size(), INT32_MAX));
  const char* encoding = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
  if (encoding == nullptr) return bytes;
  std::string text;
  // Drops invalid characters, such as the lone newline byte that `echo >>` leaves in UTF-16.
  return icu::UnicodeString(bytes.data() + mark, size - mark, encoding)
      .findAndReplace(u"\uFFFD", u"")
      .toUTF8String(text);
}

[[noreturn]] void refuse_size(const std::string& name, const char* kind, std::uint64_t megabytes) {
  throw FileError(fmt::format(
      "'{}' is too large for {}, which may have {} MB; check the name, or set PSBENCH_MAX_FILE_MB",
      name, kind, megabytes));
}

std::uint64_t megabytes_allowed(FileLimit limit, bool size_is_known) {
  // A pipe has to be read up to its limit before it can be refused.
  constexpr std::uint64_t kMaxPipeMegabytes = 200;
  constexpr std::uint64_t kMaxMegabytes = 1'000'000;
  const char* variable = std::getenv("PSBENCH_MAX_FILE_MB");
  if (const auto chosen = parse_count(variable != nullptr ? variable : ""))
    return std::min(*chosen, kMaxMegabytes);
  return size_is_known ? limit.megabytes : std::min(limit.megabytes, kMaxPipeMegabytes);
}

std::string read_bytes(const std::string& name, FileLimit limit) {
  const std::string path = name == "-" ? "/dev/stdin" : name;
  std::error_code unknown;
  const bool folder = std::filesystem::is_directory(path, unknown);
  std::ifstream file(path, std::ios::binary);
  if (!file || folder) {
    throw FileError(fmt::format("cannot read '{}': {}", name,
                                std::generic_category().message(folder ? EISDIR : errno)));
  }
  const std::uint64_t size = std::filesystem::file_size(path, unknown);
  const std::uint64_t megabytes = megabytes_allowed(limit, !unknown);
  if (!unknown && size > megabytes * 1'000'000) refuse_size(name, limit.kind, megabytes);

  std::string bytes;
  bytes.reserve(unknown ? 0 : size);
  for (std::string block(1 << 16, 0); file.read(block.data(), std::ssize(block)).gcount() > 0;) {
    const std::string_view got(block.data(), file.gcount());
    if (bytes.empty() && decoded(std::string(got)).find('\0') != std::string::npos) {
      throw FileError(fmt::format(
          "'{}' is not text, as {} must be; check its name and its encoding", name, limit.kind));
    }
    if (bytes.size() + got.size() > megabytes * 1'000'000) refuse_size(name, limit.kind, megabytes);
    bytes += got;
  }
  return bytes;
}

}  // namespace

std::string read_text_file(const std::string& name, FileLimit limit) {
  return text_of(read_bytes(name, limit));
}

void check_file_size(const std::string& name, std::uint64_t bytes, FileLimit limit) {
  if (const std::uint64_t megabytes = megabytes_allowed(limit, true); bytes > megabytes * 1'000'000)
    refuse_size(name, limit.kind, megabytes);
}

std::string text_of(std::string bytes) {
  std::string text = decoded(std::move(bytes));
  if (text.find('\r') != std::string::npos) {
    boost::replace_all(text, "\r\n", "\n");
    std::replace(text.begin(), text.end(), '\r', '\n');
  }
  return text;
}

std::size_t line_at(const std::string& text, std::size_t offset) {
  return 1 + std::count(text.data(), text.data() + std::min(offset, text.size()), '\n');
}

}  // namespace psbench
