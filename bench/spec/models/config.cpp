#include "psbench/bench/spec/models/config.h"

#include <fmt/format.h>

#include <boost/algorithm/string/trim.hpp>
#include <cmath>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"

namespace psbench::bench {

ModelConfig::ModelConfig(const nlohmann::json& file) {
  const nlohmann::json* text_model = &file;
  for (const char* key : {"text_config", "language_config", "llm_config"}) {
    if (file.contains(key) && file.at(key).is_object()) text_model = &file.at(key);
  }
  // Only scalars and their lists are kept, since copying a deep value could overflow the stack.
  const auto take = [this](const nlohmann::json& from, const std::string& key) {
    const auto found = from.find(key);
    if (found == from.end() || found->is_object() || values_.contains(key)) return;
    if (std::ranges::all_of(*found, &nlohmann::json::is_primitive)) values_[key] = *found;
  };
  for (const auto& [key, unused] : text_model->items()) take(*text_model, key);
  for (const char* key : {"model_type", "dtype", "torch_dtype", "tie_word_embeddings"})
    take(file, key);
  values_["quantised"] =
      file.contains("quantization_config") && !file.at("quantization_config").is_null();
  family_ = find_family(name({"model_type"}));
  const nlohmann::json defaults =
      nlohmann::json::parse(family_ != nullptr ? family_->defaults : "{}");
  for (const auto& [key, unused] : defaults.items()) take(defaults, key);
}

const char* ModelConfig::key_among(Keys keys) const {
  for (const char* key : keys) {
    if (values_.contains(key) && !values_.at(key).is_null()) return key;
  }
  return nullptr;
}

const nlohmann::json& ModelConfig::value(Keys keys) const {
  static const nlohmann::json null;
  const char* key = key_among(keys);
  return key != nullptr ? values_.at(key) : null;
}

std::string ModelConfig::name(Keys keys) const {
  return value(keys).is_string() ? lower_case(boost::trim_copy(value(keys).get<std::string>()))
                                 : "";
}

std::uint64_t ModelConfig::size(Keys keys, std::uint64_t most) const {
  if (!has(keys)) throw UsageError(fmt::format("it has no \"{}\"; add that", *keys.begin()));
  const double number = value(keys).is_number() ? value(keys).get<double>() : 0;
  if (number >= 1 && number <= static_cast<double>(most) && number == std::floor(number))
    return static_cast<std::uint64_t>(number);
  throw UsageError(fmt::format("its \"{}\" must be a whole number from 1 to {}, without quotes",
                               key_among(keys), most));
}

std::uint64_t ModelConfig::size_or(std::uint64_t usual, Keys keys, std::uint64_t most) const {
  if (!has(keys)) return usual;
  return value(keys) == 0 ? 0 : size(keys, most);
}

bool ModelConfig::is_on(Feature feature) const {
  if (feature.key == nullptr || !has({feature.key})) return feature.usual;
  if (value({feature.key}).is_boolean()) return value({feature.key}).get<bool>();
  throw UsageError(fmt::format("its \"{}\" must be true or false, without quotes", feature.key));
}

}  // namespace psbench::bench
