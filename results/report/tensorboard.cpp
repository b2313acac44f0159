// An event file is a series of TFRecords, each holding one tensorflow.Event. That takes only seven
// protobuf fields, which does not justify the library and a copy of TensorFlow's definitions.
#include "psbench/results/report/tensorboard.h"

#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <boost/crc.hpp>
#include <chrono>

#include "psbench/base/errors.h"

namespace psbench::results {
namespace {

// A tag is the field's number times eight, plus its wire type.
constexpr char kEventWallTime = 1 << 3 | 1;
constexpr char kEventStep = 2 << 3;
constexpr char kEventFileVersion = 3 << 3 | 2;
constexpr char kEventSummary = 5 << 3 | 2;
constexpr char kSummaryValue = 1 << 3 | 2;
constexpr char kValueTag = 1 << 3 | 2;
constexpr char kValueNumber = 2 << 3 | 5;

template <class Word>
std::string little_endian(Word word) {
  std::string bytes;
  for (std::size_t i = 0; i < sizeof word; ++i) bytes += static_cast<char>(word >> 8 * i);
  return bytes;
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string delimited(char field, const std::string& contents) {
  return field + varint(contents.size()) + contents;
}

std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> castagnoli;
  castagnoli.process_bytes(bytes.data(), bytes.size());
  return bytes + little_endian(std::rotr<std::uint32_t>(castagnoli.checksum(), 15) + 0xA282EAD8U);
}

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

TensorBoardLog::TensorBoardLog(const std::filesystem::path& folder)
    : path_(folder /
            fmt::format("events.out.tfevents.{:.0f}.psbench.{}", wall_time(), ::getpid())) {
  std::error_code shown_by_the_write;
  std::filesystem::create_directories(folder, shown_by_the_write);
  file_.open(path_, std::ios::binary);
  write_event(delimited(kEventFileVersion, "brain.Event:2"));
}

void TensorBoardLog::check(const std::filesystem::path& folder) {
  std::error_code absent;
  std::filesystem::path existing = std::filesystem::absolute(folder, absent);
  while (!std::filesystem::exists(existing, absent) && existing.has_relative_path())
    existing = existing.parent_path();
  if (!std::filesystem::is_directory(existing, absent) || ::access(existing.c_str(), W_OK) != 0)
    throw FileError(
        fmt::format("cannot write to the folder '{}'; choose another", folder.string()));
}

void TensorBoardLog::add(std::uint64_t step, const std::map<std::string, double>& scalars) {
  std::string summary;
  for (const auto& [name, value] : scalars) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    summary += delimited(kSummaryValue, delimited(kValueTag, "psbench/" + name) + kValueNumber +
                                            little_endian(bits));
  }
  write_event(kEventStep + varint(step) + delimited(kEventSummary, summary));
}

void TensorBoardLog::write_event(const std::string& fields) {
  const std::string event =
      kEventWallTime + little_endian(std::bit_cast<std::uint64_t>(wall_time())) + fields;
  file_ << with_checksum(little_endian<std::uint64_t>(event.size())) << with_checksum(event);
  if (!file_.flush()) {
    throw WriteError(fmt::format("cannot write '{}': {}", path_.string(),
                                 std::generic_category().message(errno)));
  }
}

}  // namespace psbench::results
