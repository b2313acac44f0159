// Reads models in Hugging Face's formats, but never their weights. The readers throw UsageError.
#pragma once

#include <filesystem>
#include <istream>

#include "psbench/bench/spec/models/model.h"

namespace psbench::bench {

Model read_safetensors_header(std::istream& file);
Model read_safetensors_file(const std::filesystem::path& file);

/// Parses a config.json, or the index of a sharded checkpoint whose shards are in `folder`.
Model parse_model_json(const std::string& text, const std::filesystem::path& folder);

/// Reads the first that the folder has of an index, .safetensors files and a config.json.
Model read_model_folder(const std::filesystem::path& folder);

}  // namespace psbench::bench
