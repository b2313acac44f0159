#include "psbench/bench/spec/models/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <regex>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/base/text_file.h"

namespace psbench::bench {
namespace {

namespace fs = std::filesystem;

// The project's Json type would take quadratic time over the keys of a large index.
using Object = nlohmann::json;

Model model_of_config(const Object& config) {
  const auto shape = std::make_shared<const Transformer>(transformer_of(config));
  Model model{.dense = shape->tensors(), .transformer = shape};
  const std::map<std::string, std::pair<const char*, std::uint64_t>> types{
      {"bfloat16", {"BF16", 2}}, {"float16", {"F16", 2}}, {"float32", {"F32", 4}}};
  if (const auto type = types.find(shape->stored_type); type != types.end())
    model.stored_bytes[type->second.first] = type->second.second * model.elements();
  return model;
}

Model read_shards(const fs::path& folder, const std::set<std::string>& names) {
  Model whole;
  for (const std::string& name : names) {
    try {
      const Model shard = read_safetensors_file(folder / name);
      whole.dense.insert(whole.dense.end(), shard.dense.begin(), shard.dense.end());
      for (const auto& [type, bytes] : shard.stored_bytes) whole.stored_bytes[type] += bytes;
      whole.files.push_back(folder / name);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("in its shard {}: {}", name, error.what()));
    }
  }
  return whole;
}

Model read_index(const Object& tensors, const fs::path& folder) {
  std::set<std::string> shards;
  for (const Object& shard : tensors) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    if (!lower_case(name).ends_with(".safetensors")) {
      throw UsageError(fmt::format(
          "its weight_map names '{}', which is no .safetensors file; use the config.json", name));
    }
    if (std::error_code absent; shards.insert(name).second && !fs::exists(folder / name, absent)) {
      throw UsageError(fmt::format(
          "its shard {} is missing; fetch that, or name the config.json, which needs no weights",
          name));
    }
  }
  Model model = read_shards(folder, shards);
  if (model.dense.size() != tensors.size()) {
    throw UsageError(
        fmt::format("it lists {} tensors, and its shards hold {}; fetch them again together",
                    tensors.size(), model.dense.size()));
  }
  return model;
}

// Without an index, only the names show that several files are the whole of one checkpoint.
void check_complete(const std::set<std::string>& names) {
  const std::regex numbered(R"((.*)-\d+-of-0*(\d+)\.safetensors)");
  std::set<std::string> series;
  std::smatch parts;
  for (const std::string& name : names)
    series.insert(std::regex_match(name, parts, numbered) ? parts.format("$1/$2") : name + "/1");
  if (series.size() > 1) {
    throw UsageError(fmt::format("it has no index, and {} may not belong together; name one file",
                                 fmt::join(names, ", ")));
  }
  const std::string due = series.begin()->substr(series.begin()->rfind('/') + 1);
  if (due != std::to_string(names.size())) {
    throw UsageError(fmt::format(
        "it has {} of {} shards; fetch the rest, or name the config.json, which needs no weights",
        names.size(), due));
  }
}

Model read_json_in_folder(const fs::path& file) {
  try {
    Model model = parse_model_json(read_text_file(file, kModelFile), file.parent_path());
    model.files.push_back(file);
    return model;
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("in its {}: {}", file.filename().string(), error.what()));
  }
}

// Python writes bare NaN and Infinity, which JSON does not allow. Each becomes a string of the same
// length, so it is refused only if its key is used, and error positions stay correct.
std::string with_non_finite_numbers_quoted(std::string text) {
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"' || text[i] == '\n') quoted = text[i] == '"' && !quoted;
    if (text[i] == '\\') ++i;
    if (quoted) continue;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (i >= text.size() || text.compare(i, word.size(), word) != 0) continue;
      text[i] = '"';
      i += word.size() - 1;
      text[i] = '"';
    }
  }
  return text;
}

}  // namespace

Model parse_model_json(const std::string& text, const fs::path& folder) {
  Object json;
  try {
    json = Object::parse(with_non_finite_numbers_quoted(text), nullptr, true,
                         /*ignore_comments=*/true);
  } catch (const Object::exception& error) {
    const std::string what = error.what();
    throw UsageError(fmt::format("it is not valid JSON:{}", what.substr(what.find(']') + 1)));
  }
  if (json.contains("weight_map")) return read_index(json.at("weight_map"), folder);
  if (json.contains("model_type")) return model_of_config(json);
  throw UsageError(
      "it has neither a model_type nor a weight_map; name a config.json, or a checkpoint's index");
}

Model read_model_folder(const fs::path& folder) {
  std::set<std::string> indexes;
  std::set<std::string> shards;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;  // Skips macOS's "._" files, for example.
    if (lower_case(name).ends_with(".safetensors.index.json")) indexes.insert(name);
    if (lower_case(name).ends_with(".safetensors")) shards.insert(name);
  }
  if (unreadable) throw UsageError(unreadable.message());
  if (indexes.size() > 1)
    throw UsageError(fmt::format("it has {}; name one", fmt::join(indexes, " and ")));
  if (!indexes.empty()) return read_json_in_folder(folder / *indexes.begin());
  if (!shards.empty()) {
    check_complete(shards);
    return read_shards(folder, shards);
  }
  if (fs::exists(folder / "config.json", unreadable))
    return read_json_in_folder(folder / "config.json");
  throw UsageError("the folder has no .safetensors file and no config.json; name the model's own");
}

}  // namespace psbench::bench
