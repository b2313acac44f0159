// Reads YAML with anchors and merge keys, within limits on its size and depth.
#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <utility>
#include <vector>

namespace psbench {

/// Returns the non-empty documents. Throws YAML::Exception, also if aliases expand them too far.
std::vector<YAML::Node> load_yaml(const std::string& text);

/// Returns a map's keys and values, in order. Entries merged in by `<<` come first, except those
/// whose keys the map sets itself.
std::vector<std::pair<YAML::Node, YAML::Node>> yaml_entries(const YAML::Node& map);

/// Describes an error in loading this text, with the likely fix.
std::string explain_yaml_error(const YAML::Exception& error, const std::string& text);

}  // namespace psbench
