// The file begins with the length of a JSON header, which gives each tensor's shape and place.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>

#include "psbench/base/errors.h"
#include "psbench/bench/spec/models/checkpoint.h"
#include "psbench/transport/error.h"

namespace psbench::bench {
namespace {

// This is the format's own limit.
constexpr std::uint64_t kLongestHeader = 100'000'000;

std::string read_header_text(std::istream& file) {
  std::array<char, 8> prefix{};
  file.read(prefix.data(), prefix.size());
  if (std::string_view(prefix.data(), prefix.size()) == "version ")
    throw UsageError("it is a Git LFS pointer; fetch the file with `git lfs pull`");
  std::uint64_t length = 0;
  for (std::size_t i = prefix.size(); i-- > 0;)
    length = length << 8 | static_cast<unsigned char>(prefix.at(i));
  if (!file || length > kLongestHeader) throw UsageError("it is not in the safetensors format");
  std::string text(length, 0);
  if (!file.read(text.data(), static_cast<std::streamsize>(length)))
    throw UsageError(
        fmt::format("it ends within its header; only its first {} bytes are needed", length + 8));
  return text;
}

std::uint64_t elements_of(const std::string& name, const nlohmann::json& shape) {
  std::uint64_t elements = 1;
  for (const nlohmann::json& side : shape.get_ref<const nlohmann::json::array_t&>()) {
    if (!side.is_number_unsigned() ||
        __builtin_mul_overflow(elements, side.get<std::uint64_t>(), &elements)) {
      throw UsageError(fmt::format("the tensor '{}' has an impossible shape", name));
    }
  }
  return elements;
}

std::uint64_t offset_of(const std::string& name, const nlohmann::json& offset) {
  if (!offset.is_number_unsigned())
    throw UsageError(fmt::format("the tensor '{}' has an impossible offset", name));
  return offset.get<std::uint64_t>();
}

}  // namespace

Model read_safetensors_header(std::istream& file) {
  Model model;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> placed;
  try {
    // The project's Json type would take quadratic time over the keys of a large model.
    const auto header = nlohmann::json::parse(read_header_text(file));
    for (const auto& [name, entry] : header.get_ref<const nlohmann::json::object_t&>()) {
      if (name == "__metadata__") continue;
      const std::uint64_t begin = offset_of(name, entry.at("data_offsets").at(0));
      const std::uint64_t end = offset_of(name, entry.at("data_offsets").at(1));
      placed.emplace_back(begin, elements_of(name, entry.at("shape")));
      if (end > begin) model.stored_bytes[entry.value("dtype", "unknown")] += end - begin;
    }
  } catch (const nlohmann::json::exception& error) {
    throw UsageError(fmt::format("its safetensors header is malformed: {}", error.what()));
  }
  std::sort(placed.begin(), placed.end());
  for (const auto& [offset, elements] : placed) model.dense.push_back(elements);
  return model;
}

Model read_safetensors_file(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw UsageError(transport::errno_text());
  return read_safetensors_header(stream);
}

}  // namespace psbench::bench
