#include "psbench/bench/model/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "psbench/bench/error.h"
#include "psbench/results/text_file.h"
#include "psbench/transport/error.h"
#include "psbench/transport/options.h"

namespace psbench::bench {
namespace {

Model read_model_file(const std::string& name) {
  if (std::error_code absent; !std::filesystem::exists(name, absent))
    throw UsageError(
        "there is no such file; the built-in models are bert-base, resnet50 and vgg16");
  if (!transport::lower_case(name).ends_with(".safetensors")) {
    // Or a checkpoint in another format would be read whole, only to be refused.
    constexpr std::uintmax_t kLargestList = 200'000'000;
    if (std::filesystem::is_regular_file(name) && std::filesystem::file_size(name) > kLargestList)
      throw UsageError("it is too large for a list of tensors; use a CSV or a .safetensors file");
    return parse_model_csv(results::read_text_file(name));
  }
  std::ifstream file(name, std::ios::binary);
  if (!file) throw UsageError(transport::errno_text());
  return read_safetensors_header(file);
}

}  // namespace

const Model& find_model(const std::string& name) {
  if (built_in_models().contains(name)) return built_in_models().at(name);
  static std::map<std::string, Model> files;
  if (!files.contains(name)) {
    Model model = read_model_file(name);
    std::erase(model, 0);
    if (model.empty()) throw UsageError("it lists no tensor; write lines of name,elements");
    std::uint64_t total = 0;
    for (const std::uint64_t elements : model) {
      if (elements > kMostElements - total)
        throw UsageError(fmt::format("it has more than {} elements", kMostElements));
      total += elements;
    }
    files[name] = std::move(model);
  }
  return files[name];
}

Model scaled_to(const Model& model, std::uint64_t elements) {
  const std::uint64_t total = total_elements(model);
  if (elements == total) return model;
  if (elements < model.size()) {
    throw UsageError(
        fmt::format("the model's {} tensors need an element each; raise --data-mb", model.size()));
  }
  // Scaling the running sum, and not each size, keeps rounding errors from adding up.
  const auto spare = static_cast<long double>(elements - model.size());
  Model scaled;
  std::uint64_t seen = 0;
  std::uint64_t given = 0;
  for (const std::uint64_t size : model) {
    seen += size;
    const auto due = static_cast<std::uint64_t>(static_cast<long double>(seen) / total * spare);
    scaled.push_back(1 + due - given);
    given = due;
  }
  return scaled;
}

}  // namespace psbench::bench
