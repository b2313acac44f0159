#include "psbench/bench/spec/models/model.h"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <filesystem>
#include <utility>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/base/text_file.h"
#include "psbench/bench/spec/models/checkpoint.h"
#include "psbench/bench/spec/models/families.h"

namespace psbench::bench {
namespace {

Model read_model_file(const std::string& name) {
  std::error_code absent;
  if (!std::filesystem::exists(name, absent)) {
    std::vector<std::string> names;
    for (const auto& [known, model] : built_in_models()) names.push_back(known);
    throw UsageError(
        fmt::format("there is no such file; the built-in models are {}", fmt::join(names, ", ")));
  }
  if (lower_case(name).ends_with(".safetensors")) return read_safetensors_file(name);
  try {
    if (std::filesystem::is_directory(name, absent)) return read_model_folder(name);
    const std::string text = read_text_file(name, kModelFile);
    const bool json =
        lower_case(name).ends_with(".json") || boost::trim_left_copy(text).starts_with('{');
    return json ? parse_model_json(text, std::filesystem::path(name).parent_path())
                : parse_model_csv(text);
  } catch (const FileError& error) {
    throw UsageError(
        fmt::format("{}; for a model, save it as CSV or use a .safetensors file", error.what()));
  }
}

}  // namespace

Model Model::in_elements(std::uint64_t element_bytes) const {
  Model counted = *this;
  if (!std::exchange(counted.in_bytes, false)) return counted;
  const auto convert = [=](std::uint64_t& size) {
    size = (size + element_bytes - 1) / element_bytes;
  };
  for (std::uint64_t& size : counted.dense) convert(size);
  for (SparseTensor& tensor : counted.sparse) convert(tensor.row_elements);
  return counted;
}

Sizes Model::as_dense() const {
  Sizes sizes = dense;
  for (const SparseTensor& tensor : sparse) sizes.push_back(tensor.rows * tensor.row_elements);
  return sizes;
}

const Model& find_model(const std::string& name) {
  if (built_in_models().contains(name)) return built_in_models().at(name);
  static std::map<std::string, Model> files;
  if (!files.contains(name)) {
    Model model = read_model_file(name);
    std::erase(model.dense, 0);
    if (model.as_dense().empty())
      throw UsageError("it lists no tensor; write lines of name,elements");
    std::uint64_t total = 0;
    for (const std::uint64_t elements : model.as_dense()) {
      if (elements > kMostElements - total)
        throw UsageError(fmt::format("it has more than {} elements", kMostElements));
      total += elements;
    }
    files[name] = std::move(model);
  }
  return files[name];
}

const Transformer& find_transformer(const std::string& name) {
  namespace fs = std::filesystem;
  if (const Model& model = find_model(name); model.transformer) return *model.transformer;
  std::error_code absent;
  const bool is_checkpoint = lower_case(name).find(".safetensors") != std::string::npos;
  const fs::path config =
      (is_checkpoint ? fs::path(name).parent_path() : fs::path(name)) / "config.json";
  if (fs::exists(config, absent) && find_model(config).transformer)
    return *find_model(config).transformer;
  throw UsageError(
      fmt::format("--model cannot be '{}': it has only tensors, and a job's traffic depends on the "
                  "layers; name "
                  "a config.json, or llama3-8b",
                  name));
}

void require_known_tensors(const std::string& name) {
  const std::shared_ptr<const Transformer>& shape = find_model(name).transformer;
  if (!shape || shape->is_known) return;
  std::vector<std::string> known;
  for (const Family& family : families())
    known.insert(known.end(), family.model_types.begin(), family.model_types.end());
  throw UsageError(
      fmt::format("--model cannot be '{}': its model_type is '{}', and a config.json gives the "
                  "tensors only for "
                  "{}; name the checkpoint's folder, its index, or a CSV file of its tensors",
                  name, shape->family, fmt::join(known, ", ")));
}

Sizes scaled_to(const Sizes& sizes, std::uint64_t elements) {
  const std::uint64_t total = sum_of(sizes);
  if (elements == total) return sizes;
  if (elements < sizes.size()) {
    throw UsageError(
        fmt::format("the model's {} tensors need an element each; raise --data-mb", sizes.size()));
  }
  // Scaling the running sum, and not each size, keeps rounding errors from adding up.
  const __uint128_t spare = elements - sizes.size();
  Sizes scaled;
  std::uint64_t seen = 0;
  std::uint64_t given = 0;
  for (const std::uint64_t size : sizes) {
    seen += size;
    const auto due = static_cast<std::uint64_t>(spare * seen / total);
    scaled.push_back(1 + due - given);
    given = due;
  }
  return scaled;
}

Model scaled_to(const Model& model, std::uint64_t elements) {
  const std::uint64_t total = model.elements();
  if (elements == total) return model;
  Model scaled{.sparse = model.sparse};
  for (SparseTensor& tensor : scaled.sparse) {
    const auto rows = static_cast<__uint128_t>(tensor.rows) * elements / total;
    tensor.rows = std::max<std::uint64_t>(1, static_cast<std::uint64_t>(rows));
  }
  if (!model.dense.empty())
    scaled.dense = scaled_to(model.dense, elements - std::min(elements, scaled.elements()));
  return scaled;
}

}  // namespace psbench::bench
