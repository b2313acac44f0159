// A model is a list of tensors. Only their sizes matter.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "psbench/bench/spec/models/transformer.h"

namespace psbench::bench {

/// The size of each tensor, in the model's order.
using Sizes = std::vector<std::uint64_t>;

inline std::uint64_t sum_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0});
}

/// A tensor such as an embedding. Each step touches only the fraction `share` of its rows.
struct SparseTensor {
  std::uint64_t rows = 0;
  std::uint64_t row_elements = 0;
  double share = 1;
};

/// Sizes are in elements unless `in_bytes` is set, and no tensor is empty.
struct Model {
  Sizes dense;
  std::vector<SparseTensor> sparse;
  /// The bytes of each element type in its checkpoint, if they are known.
  std::map<std::string, std::uint64_t> stored_bytes;
  std::vector<std::string> files;  ///< The files that were read besides the named one.
  bool in_bytes = false;
  std::shared_ptr<const Transformer> transformer;  ///< It is set if a config.json was read.

  /// Converts sizes that are in bytes to elements of this size, rounding up.
  [[nodiscard]] Model in_elements(std::uint64_t element_bytes) const;
  /// The sizes of all tensors, with the sparse ones last.
  [[nodiscard]] Sizes as_dense() const;
  [[nodiscard]] std::uint64_t elements() const { return sum_of(as_dense()); }
};

/// The most elements that --data-mb allows.
constexpr std::uint64_t kMostElements = 2'500'000'000'000;

const std::map<std::string, Model>& built_in_models();

/// Finds a built-in model, or reads a file or a folder and caches it. Throws UsageError.
const Model& find_model(const std::string& name);

/// Finds the shape in the model's config.json, or in the one beside it. Throws UsageError.
const Transformer& find_transformer(const std::string& name);
/// Throws UsageError if the model's tensors are only estimates.
void require_known_tensors(const std::string& name);

/// Throws UsageError, which names the line.
Model parse_model_csv(const std::string& text);

/// Scales all tensors in proportion, to a total of `elements`, which must allow one for each. A
/// sparse tensor keeps whole rows, so a model without dense tensors may miss the total slightly.
Sizes scaled_to(const Sizes& sizes, std::uint64_t elements);
Model scaled_to(const Model& model, std::uint64_t elements);

}  // namespace psbench::bench
