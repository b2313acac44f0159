// The trainable tensors of three well-known networks, worked out from their layers.
#include <utility>

#include "psbench/bench/model/model.h"

namespace psbench::bench {
namespace {

constexpr std::uint64_t kImageNetClasses = 1000;

struct Layers {
  Model tensors;

  void weights(std::uint64_t in, std::uint64_t out) { tensors.push_back(in * out); }
  void with_bias(std::uint64_t in, std::uint64_t out) {
    tensors.insert(tensors.end(), {in * out, out});
  }
  // A scale and a shift.
  void norm(std::uint64_t width) { tensors.insert(tensors.end(), {width, width}); }
  void normed_convolution(std::uint64_t side, std::uint64_t in, std::uint64_t out) {
    weights(side * side * in, out);
    norm(out);
  }
};

Model resnet50() {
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

Model vgg16() {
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

Model bert_base() {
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

}  // namespace

const std::map<std::string, Model>& built_in_models() {
  static const std::map<std::string, Model> models{
      {"bert-base", bert_base()}, {"resnet50", resnet50()}, {"vgg16", vgg16()}};
  return models;
}

}  // namespace psbench::bench
