#include "psbench/bench/spec/models/families.h"

#include <algorithm>

namespace psbench::bench {
namespace {

constexpr Feature kAlways{true};
constexpr Feature kAttentionBias{false, "attention_bias"};

}  // namespace

const std::vector<Family>& families() {
  static const std::vector<Family> all{
      {.model_types = {"llama", "granite"},
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias,
       .mlp_bias = {false, "mlp_bias"}},
      {.model_types = {"mistral", "ministral", "ministral3", "mixtral"},
       .defaults = R"({"num_key_value_heads": 8})"},
      {.model_types = {"qwen2", "qwen2_moe", "qwen2_vl_text", "qwen2_5_vl_text"},
       .defaults = R"({"num_key_value_heads": 32, "use_sliding_window": false})",
       .query_key_value_bias = {true, "qkv_bias"},
       .gated_shared_expert = true},
      {.model_types = {"qwen3", "qwen3_vl_text"},
       .defaults = R"({"head_dim": 128, "use_sliding_window": false})",
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias,
       .norm_for_each_head = kAlways},
      {.model_types = {"qwen3_moe", "qwen3_vl_moe_text"},
       .defaults = R"({"num_key_value_heads": 4, "use_sliding_window": false})",
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias,
       .norm_for_each_head = kAlways},
      {.model_types = {"deepseek_v2"},
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias,
       .mlp_bias = {false, "mlp_bias"}},
      {.model_types = {"deepseek_v3", "kimi_k2"},
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias},
      {.model_types = {"glm4_moe"},
       .query_key_value_bias = kAttentionBias,
       .norm_for_each_head = {false, "use_qk_norm"}},
      {.model_types = {"gpt_oss"},
       .defaults = R"({"head_dim": 64, "sliding_window": 128, "sliding_window_pattern": 2})",
       .query_key_value_bias = {true, "attention_bias"},
       .output_bias = {true, "attention_bias"},
       .attention_sinks = true,
       .expert_bias = true},
      {.model_types = {"llama4_text"},
       .defaults = R"({"head_dim": 128, "attention_chunk_size": 8192, "n_shared_experts": 1})",
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias},
      {.model_types = {"gemma"},
       .defaults = R"({"head_dim": 256, "tie_word_embeddings": true})",
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias},
      {.model_types = {"gemma2"},
       .defaults = R"({"head_dim": 256, "tie_word_embeddings": true, "sliding_window": 4096,
                       "sliding_window_pattern": 2})",
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias,
       .norms_in_a_layer = 4},
      {.model_types = {"gemma3_text"},
       .defaults = R"({"head_dim": 256, "tie_word_embeddings": true, "sliding_window": 4096,
                       "sliding_window_pattern": 6, "vocab_size": 262208,
                       "num_attention_heads": 8, "num_key_value_heads": 4})",
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias,
       .norm_for_each_head = kAlways,
       .norms_in_a_layer = 4},
      {.model_types = {"phi"},
       .query_key_value_bias = kAlways,
       .output_bias = kAlways,
       .mlp_bias = kAlways,
       .head_bias = kAlways,
       .norm_for_each_head = {false, "qk_layernorm"},
       .norms_in_a_layer = 1,
       .norms_have_bias = true,
       .gated_mlp = false},
      {.model_types = {"phi3"}},
      {.model_types = {"phimoe"},
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias,
       .head_bias = {false, "lm_head_bias"},
       .norms_have_bias = true},
      {.model_types = {"olmo2", "olmoe"},
       .query_key_value_bias = kAttentionBias,
       .output_bias = kAttentionBias,
       .norm_for_all_heads = true},
  };
  return all;
}

const Family* find_family(const std::string& model_type) {
  for (const Family& family : families()) {
    if (std::ranges::count(family.model_types, model_type) > 0) return &family;
  }
  return nullptr;
}

}  // namespace psbench::bench
