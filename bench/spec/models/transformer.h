// The shape of a transformer, as far as its traffic depends on it.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace psbench::bench {

/// A layer, the embedding or the output head. Sizes count parameters.
struct TransformerBlock {
  std::vector<std::uint64_t> tensors;
  std::uint64_t divided = 0;     ///< Tensor parallelism divides these.
  std::uint64_t replicated = 0;  ///< Norms and routers are whole on every rank.
  std::uint64_t routed = 0;      ///< These belong to routed experts.
  /// The most tokens whose keys and values a layer keeps.
  std::uint64_t cached_tokens = UINT64_MAX;
};

struct Transformer {
  std::string family;
  /// If the family is not in the table, the parameters are estimates from the common keys.
  bool is_known = false;
  std::uint64_t hidden = 0;
  std::uint64_t key_value_heads = 0;
  std::uint64_t head_size = 0;
  std::uint64_t latent_size = 0;  ///< With latent attention, a token caches only so many elements.
  std::uint64_t experts = 0;
  std::uint64_t experts_per_token = 0;
  bool tied_embeddings = false;
  std::string stored_type;  ///< It is empty if the checkpoint is quantised, or does not say.
  TransformerBlock embedding;
  std::vector<TransformerBlock> layers;
  TransformerBlock head;

  /// Lists all tensors in the model's order.
  [[nodiscard]] std::vector<std::uint64_t> tensors() const;
};

/// Reads a config.json, or the text model within it. Throws UsageError.
Transformer transformer_of(const nlohmann::json& config);

}  // namespace psbench::bench
