// The trainable tensors of well-known networks, worked out from their layers.
#include <utility>

#include "psbench/bench/spec/models/checkpoint.h"

namespace psbench::bench {
namespace {

constexpr std::uint64_t kImageNetClasses = 1000;

struct Layers {
  Sizes tensors;

  void weights(std::uint64_t in, std::uint64_t out) { tensors.push_back(in * out); }
  void with_bias(std::uint64_t in, std::uint64_t out) {
    tensors.insert(tensors.end(), {in * out, out});
  }
  // A normalisation layer has a scale and a shift.
  void norm(std::uint64_t width) { tensors.insert(tensors.end(), {width, width}); }
  void normed_convolution(std::uint64_t side, std::uint64_t in, std::uint64_t out) {
    weights(side * side * in, out);
    norm(out);
  }
};

Sizes resnet50() {
  Layers layers;
  std::uint64_t channels = 64;
  layers.normed_convolution(7, 3, channels);
  for (const auto& [width, blocks] : {std::pair(64, 3), {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      layers.normed_convolution(1, channels, width);
      layers.normed_convolution(3, width, width);
      layers.normed_convolution(1, width, 4 * width);
      if (block == 0) layers.normed_convolution(1, channels, 4 * width);  // The shortcut.
      channels = 4 * width;
    }
  }
  layers.with_bias(channels, kImageNetClasses);
  return layers.tensors;
}

Sizes vgg16() {
  Layers layers;
  std::uint64_t channels = 3;
  for (const auto& [width, count] : {std::pair(64, 2), {128, 2}, {256, 3}, {512, 3}, {512, 3}}) {
    for (int layer = 0; layer < count; ++layer)
      layers.with_bias(3 * 3 * std::exchange(channels, width), width);
  }
  layers.with_bias(7 * 7 * channels, 4096);
  layers.with_bias(4096, 4096);
  layers.with_bias(4096, kImageNetClasses);
  return layers.tensors;
}

Sizes bert_base() {
  constexpr std::uint64_t kHidden = 768;
  Layers layers;
  // The embeddings of words, positions and segments.
  for (const std::uint64_t entries : {30522, 512, 2}) layers.weights(entries, kHidden);
  layers.norm(kHidden);
  for (int block = 0; block < 12; ++block) {
    // The query, key, value and output of the attention.
    for (int projection = 0; projection < 4; ++projection) layers.with_bias(kHidden, kHidden);
    layers.norm(kHidden);
    layers.with_bias(kHidden, 4 * kHidden);
    layers.with_bias(4 * kHidden, kHidden);
    layers.norm(kHidden);
  }
  layers.with_bias(kHidden, kHidden);  // The pooler.
  return layers.tensors;
}

// The LSTM-2048-512 of Jozefowicz et al. Parallax found that a step touches about 2% of it.
Model lm1b() {
  constexpr std::uint64_t kWords = 793'470;
  constexpr std::uint64_t kProjected = 512;
  constexpr std::uint64_t kCells = 2048;
  constexpr double kShare = 0.02;
  Layers layers;
  layers.with_bias(2 * kProjected, 4 * kCells);
  layers.weights(kCells, kProjected);
  // The embedding, and the softmax's weights and biases.
  return {layers.tensors,
          {{kWords, kProjected, kShare}, {kWords, kProjected, kShare}, {kWords, 1, kShare}}};
}

Model llama3_8b() {
  return parse_model_json(R"({"model_type": "llama", "vocab_size": 128256, "hidden_size": 4096,
      "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32,
      "num_key_value_heads": 8, "dtype": "bfloat16"})",
                          {});
}

}  // namespace

const std::map<std::string, Model>& built_in_models() {
  static const std::map<std::string, Model> models{{"bert-base", {bert_base()}},
                                                   {"llama3-8b", llama3_8b()},
                                                   {"lm1b", lm1b()},
                                                   {"resnet50", {resnet50()}},
                                                   {"vgg16", {vgg16()}}};
  return models;
}

}  // namespace psbench::bench
