// A model is a list of tensors. Only their sizes matter.
#pragma once

#include <cstdint>
#include <istream>
#include <map>
#include <numeric>
#include <string>
#include <vector>

namespace psbench::bench {

/// The elements of each tensor, in the model's order. None is empty.
using Model = std::vector<std::uint64_t>;

/// What --data-mb allows.
constexpr std::uint64_t kMostElements = 2'500'000'000'000;

inline std::uint64_t total_elements(const Model& model) {
  return std::accumulate(model.begin(), model.end(), std::uint64_t{0});
}

const std::map<std::string, Model>& built_in_models();

/// A built-in model, or else a file, which is read only once. Throws UsageError.
const Model& find_model(const std::string& name);

/// These two throw UsageError, which names the line or the tensor.
Model parse_model_csv(const std::string& text);
Model read_safetensors_header(std::istream& file);

/// The same proportions with this many elements in all, which must allow each tensor one.
Model scaled_to(const Model& model, std::uint64_t elements);

}  // namespace psbench::bench
