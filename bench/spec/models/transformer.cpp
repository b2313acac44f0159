#include "psbench/bench/spec/models/transformer.h"

#include <fmt/format.h>

#include "psbench/base/errors.h"
#include "psbench/bench/spec/models/config.h"
#include "psbench/bench/spec/models/model.h"

namespace psbench::bench {
namespace {

// This limit holds for layers, for heads, for a head's size and for experts.
constexpr std::uint64_t kMostParts = 1 << 12;

// Says what each layer is, from the keys that the families use for that.
class LayerKinds {
 public:
  explicit LayerKinds(const ModelConfig& config) : config_(config) {}

  [[nodiscard]] bool has_experts(std::uint64_t layer) const {
    if (const char letter = letter_of(layer); letter != 0) return letter == 'e';
    if (config_.value({"moe_layers"}).is_array()) return is_listed("moe_layers", layer);
    if (const auto& flag = entry({"moe_layer_freq"}, layer); !flag.is_null()) return flag != 0;
    return layer >= config_.size_or(0, {"first_k_dense_replace"}) &&
           layer % period({"expert_layer_period"}) == config_.size_or(0, {"expert_layer_offset"}) &&
           layer % period({"moe_layer_freq"}) == 0 && !is_listed("mlp_only_layers", layer) &&
           (layer + 1) % period({"decoder_sparse_step", "interleave_moe_layer_step"}) == 0;
  }

  [[nodiscard]] std::uint64_t cached_tokens(std::uint64_t layer) const {
    const std::uint64_t window = limit("sliding_window");
    const std::uint64_t chunk = limit("attention_chunk_size");
    if (const auto& type = entry({"layer_types", "layers_block_type"}, layer); type.is_string()) {
      if (type == "sliding_attention") return window;
      if (type == "chunked_attention") return chunk;
      const auto name = type.get<std::string>();
      return name.ends_with("attention") && !name.starts_with("linear") ? UINT64_MAX : 0;
    }
    if (const char letter = letter_of(layer); letter != 0) return letter == '*' ? UINT64_MAX : 0;
    if ((layer + 1) % period({"full_attention_interval"}) != 0 ||
        layer % period({"attn_layer_period"}) != config_.size_or(0, {"attn_layer_offset"}))
      return 0;
    if (chunk != UINT64_MAX) {
      const auto& has_rope = entry({"no_rope_layers"}, layer);
      return (has_rope.is_null() ? (layer + 1) % 4 != 0 : has_rope != 0) ? chunk : UINT64_MAX;
    }
    const std::uint64_t pattern = limit("sliding_window_pattern");
    const bool slides = config_.is_on({true, "use_sliding_window"}) &&
                        layer >= config_.size_or(0, {"max_window_layers"}) &&
                        (layer + 1) % pattern != 0;
    return slides ? window : UINT64_MAX;
  }

 private:
  [[nodiscard]] const nlohmann::json& entry(ModelConfig::Keys keys, std::uint64_t layer) const {
    const nlohmann::json& list = config_.value(keys);
    return list.is_array() && layer < list.size() ? list[layer] : config_.value({});
  }
  [[nodiscard]] bool is_listed(const char* key, std::uint64_t layer) const {
    return std::ranges::count(config_.value({key}), nlohmann::json(layer)) > 0;
  }
  [[nodiscard]] std::uint64_t period(ModelConfig::Keys keys) const {
    return std::max<std::uint64_t>(config_.size_or(1, keys), 1);
  }
  [[nodiscard]] std::uint64_t limit(const char* key) const {
    const nlohmann::json& number = config_.value({key});
    return number.is_number_unsigned() && number > 0 ? number.get<std::uint64_t>() : UINT64_MAX;
  }
  // Nemotron's hybrids have a letter for each layer.
  [[nodiscard]] char letter_of(std::uint64_t layer) const {
    return layer < letters_.size() ? letters_[layer] : '\0';
  }

  const ModelConfig& config_;
  std::string letters_ = config_.name({"hybrid_override_pattern"});
};

class TransformerMaker {
 public:
  explicit TransformerMaker(const ModelConfig& config)
      : config_(config), family_(config.family() != nullptr ? *config.family() : Family{}) {
    model_.family = config.name({"model_type"});
    model_.is_known = config.family() != nullptr;
    model_.hidden = config.size({"hidden_size", "n_embd", "d_model"});
    heads_ = config.size({"num_attention_heads", "n_head", "n_heads"}, kMostParts);
    const ModelConfig::Keys key_value_heads{"num_key_value_heads", "num_kv_heads",
                                            "multi_query_group_num"};
    model_.key_value_heads =
        config.has(key_value_heads) ? config.size(key_value_heads, kMostParts) : heads_;
    if (config.is_on({false, "multi_query"}) && !config.is_on({false, "new_decoder_architecture"}))
      model_.key_value_heads = 1;
    model_.head_size =
        config.has({"head_dim"}) ? config.size({"head_dim"}, kMostParts) : model_.hidden / heads_;
    if (model_.head_size == 0) throw UsageError("its hidden_size is below its head count; fix one");
    if (config.has({"kv_lora_rank"}))
      model_.latent_size = config.size({"kv_lora_rank"}) + config.size_or(0, {"qk_rope_head_dim"});
    model_.experts = config.size_or(
        0, {"num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"}, kMostParts);
    if (model_.experts > 0) {
      model_.experts_per_token = config.size(
          {"num_experts_per_tok", "experts_per_token", "moe_topk", "moe_k", "top_k_experts"},
          model_.experts);
    }
    model_.tied_embeddings = config.is_on({false, "tie_word_embeddings"});
    if (!config.is_on({false, "quantised"}))
      model_.stored_type = config.name({"dtype", "torch_dtype"});
  }

  Transformer make() && {
    const std::uint64_t vocabulary = size_or_guess(0, {"vocab_size"});
    add(model_.embedding, &TransformerBlock::divided, vocabulary * model_.hidden);
    model_.layers.resize(
        config_.size({"num_hidden_layers", "n_layer", "num_layers", "n_layers"}, kMostParts));
    const LayerKinds kinds(config_);
    for (std::uint64_t index = 0; index < model_.layers.size(); ++index) {
      TransformerBlock& layer = model_.layers[index];
      layer.cached_tokens = kinds.cached_tokens(index);
      model_.latent_size > 0 ? add_latent_attention(layer) : add_attention(layer);
      if (model_.experts > 0 && kinds.has_experts(index)) {
        add_experts(layer);
      } else {
        add_mlp(layer, &TransformerBlock::divided, mlp_width("intermediate_size_mlp"),
                config_.is_on(family_.mlp_bias));
      }
      for (std::uint32_t norm = 0; norm < family_.norms_in_a_layer; ++norm)
        add_norm(layer, model_.hidden);
    }
    add_norm(model_.head, model_.hidden);
    if (!model_.tied_embeddings)
      add(model_.head, &TransformerBlock::divided, vocabulary * model_.hidden);
    if (config_.is_on(family_.head_bias)) add(model_.head, &TransformerBlock::divided, vocabulary);
    return std::move(model_);
  }

 private:
  using Share = std::uint64_t TransformerBlock::*;

  [[nodiscard]] std::uint64_t size_or_guess(std::uint64_t guess, ModelConfig::Keys keys) const {
    return model_.is_known || config_.value(keys).is_number_unsigned() ? config_.size(keys) : guess;
  }
  [[nodiscard]] std::uint64_t mlp_width(const char* own_key) const {
    return size_or_guess(4 * model_.hidden,
                         {own_key, "intermediate_size", "ffn_hidden_size", "ffn_dim", "n_inner"});
  }

  void add(TransformerBlock& block, Share share, std::uint64_t parameters) {
    constexpr std::uint64_t kMostTensors = 2'000'000;
    parameters_ += parameters;
    ++tensors_;
    if (parameters_ > kMostElements || tensors_ > kMostTensors) {
      throw UsageError(fmt::format("it has more than {} elements or {} tensors; check its sizes",
                                   kMostElements, kMostTensors));
    }
    block.tensors.push_back(parameters);
    block.*share += parameters;
  }

  void add_linear(TransformerBlock& block, Share share, std::uint64_t in, std::uint64_t out,
                  bool biased) {
    add(block, share, in * out);
    if (biased) add(block, share, out);
  }

  void add_norm(TransformerBlock& block, std::uint64_t width) {
    add_linear(block, &TransformerBlock::replicated, 1, width, family_.norms_have_bias);
  }

  void add_mlp(TransformerBlock& block, Share share, std::uint64_t width, bool biased) {
    if (family_.gated_mlp) add_linear(block, share, model_.hidden, width, biased);
    add_linear(block, share, model_.hidden, width, biased);
    add_linear(block, share, width, model_.hidden, biased);
  }

  void add_attention(TransformerBlock& layer) {
    const Share divided = &TransformerBlock::divided;
    for (const std::uint64_t heads : {heads_, model_.key_value_heads, model_.key_value_heads}) {
      add_linear(layer, divided, model_.hidden, heads * model_.head_size,
                 config_.is_on(family_.query_key_value_bias));
    }
    add_linear(layer, divided, heads_ * model_.head_size, model_.hidden,
               config_.is_on(family_.output_bias));
    for (const std::uint64_t heads : {heads_, model_.key_value_heads}) {
      if (config_.is_on(family_.norm_for_each_head)) add_norm(layer, model_.head_size);
      if (family_.norm_for_all_heads) add_norm(layer, heads * model_.head_size);
    }
    if (family_.attention_sinks) add(layer, divided, heads_);
  }

  // Queries, keys and values pass through narrow projections, which every rank holds whole.
  void add_latent_attention(TransformerBlock& layer) {
    const auto head_part = [&](const char* key) { return config_.size_or(0, {key}, kMostParts); };
    const auto add_narrow = [&](std::uint64_t width, std::uint64_t normed) {
      add_linear(layer, &TransformerBlock::replicated, model_.hidden, width,
                 config_.is_on(family_.query_key_value_bias));
      add_norm(layer, normed);
    };
    const std::uint64_t query_rank = config_.size_or(0, {"q_lora_rank"});
    const std::uint64_t key_value_rank = config_.size({"kv_lora_rank"});
    const std::uint64_t key = head_part("qk_nope_head_dim");
    const std::uint64_t value = head_part("v_head_dim");
    if (query_rank > 0) add_narrow(query_rank, query_rank);
    add(layer, &TransformerBlock::divided,
        (query_rank > 0 ? query_rank : model_.hidden) * heads_ *
            (key + head_part("qk_rope_head_dim")));
    add_narrow(model_.latent_size, key_value_rank);
    add(layer, &TransformerBlock::divided, key_value_rank * heads_ * (key + value));
    add_linear(layer, &TransformerBlock::divided, heads_ * value, model_.hidden,
               config_.is_on(family_.output_bias));
  }

  void add_experts(TransformerBlock& layer) {
    const std::uint64_t width = mlp_width("moe_intermediate_size");
    add_linear(layer, &TransformerBlock::replicated, model_.hidden, model_.experts,
               family_.expert_bias);
    for (std::uint64_t expert = 0; expert < model_.experts; ++expert)
      add_mlp(layer, &TransformerBlock::routed, width, family_.expert_bias);
    const std::uint64_t shared =
        config_.size_or(width * config_.size_or(0, {"n_shared_experts"}, kMostParts),
                        {"shared_expert_intermediate_size"});
    if (shared == 0) return;
    add_mlp(layer, &TransformerBlock::divided, shared, config_.is_on(family_.mlp_bias));
    if (family_.gated_shared_expert) add(layer, &TransformerBlock::replicated, model_.hidden);
  }

  const ModelConfig& config_;
  Family family_;
  Transformer model_;
  std::uint64_t heads_ = 0;
  std::uint64_t parameters_ = 0;
  std::uint64_t tensors_ = 0;
};

}  // namespace

Sizes Transformer::tensors() const {
  Sizes all = embedding.tensors;
  for (const TransformerBlock& layer : layers)
    all.insert(all.end(), layer.tensors.begin(), layer.tensors.end());
  all.insert(all.end(), head.tensors.begin(), head.tensors.end());
  return all;
}

Transformer transformer_of(const nlohmann::json& config) {
  const ModelConfig values(config);
  return TransformerMaker(values).make();
}

}  // namespace psbench::bench
