// YAML as people write it, with anchors and merges, but never without bounds.
#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <utility>
#include <vector>

namespace psbench {

/// The documents that are not empty. Throws YAML::Exception, also if aliases multiply them.
std::vector<YAML::Node> load_yaml(const std::string& text);

/// A map's keys and values, in order. What `<<` merges in comes first, less the keys that the map
/// gives itself.
std::vector<std::pair<YAML::Node, YAML::Node>> yaml_entries(const YAML::Node& map);

/// For an error in loading this text, with the likely fix.
std::string explain_yaml_error(const YAML::Exception& error, const std::string& text);

}  // namespace psbench
