// What a config.json leaves unsaid about each family of models.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace psbench::bench {

/// A feature that a key may switch on or off. Without a key, it is fixed.
struct Feature {
  bool usual = false;
  const char* key = nullptr;
};

/// The defaults describe a Llama without biases.
struct Family {
  std::vector<std::string> model_types;
  /// The values that the transformers library gives to missing keys, as JSON.
  const char* defaults = "{}";
  Feature query_key_value_bias;
  Feature output_bias;
  Feature mlp_bias;
  Feature head_bias;
  Feature norm_for_each_head;  ///< Queries and keys have a norm of one head's size.
  bool norm_for_all_heads = false;
  std::uint32_t norms_in_a_layer = 2;
  bool norms_have_bias = false;
  bool gated_mlp = true;
  bool attention_sinks = false;
  bool expert_bias = false;  ///< The experts and their router have biases.
  bool gated_shared_expert = false;
};

const std::vector<Family>& families();
/// Returns null for a family that is not in the table.
const Family* find_family(const std::string& model_type);

}  // namespace psbench::bench
