#include "psbench/bench/control/guest_orders.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "psbench/base/json.h"

namespace psbench::bench {
namespace {

// Looks at every string, so that a member which an order gains later is covered too.
std::optional<std::string> path_in(const Json& order) {
  std::vector<const Json*> pending{&order};
  while (!pending.empty()) {
    const Json& value = *pending.back();
    pending.pop_back();
    if (value.is_structured()) {
      for (const Json& member : value) pending.push_back(&member);
    } else if (value.is_string()) {
      const auto& text = value.get_ref<const std::string&>();
      if (text.find('/') != std::string::npos || text.starts_with("..")) return text;
    }
  }
  return std::nullopt;
}

std::optional<std::string> find_path(const protocol::Message& order) {
  if (const auto* launch = std::get_if<protocol::Launch>(&order)) {
    // A fabric's name is only compared, and may hold a network's prefix.
    protocol::Launch checked = *launch;
    checked.beside.reset();
    for (LocalTask& task : checked.local_tasks) {
      for (HostDevice& nic : task.devices.nics) nic.fabric.clear();
    }
    return path_in(Json(checked));
  }
  if (const auto* count = std::get_if<protocol::Count>(&order)) return path_in(Json(*count));
  const auto* neighbour = std::get_if<protocol::TryNeighbour>(&order);
  if (neighbour == nullptr) return std::nullopt;
  static const std::regex mark(R"(/proc/\d{1,10}/fd/\d{1,10} (/memfd:[0-9a-f]{32} \(deleted\))?)");
  if (std::regex_match(neighbour->mark.path + " " + neighbour->mark.target, mark))
    return std::nullopt;
  return neighbour->mark.path;
}

}  // namespace

std::optional<std::string> refusal_for_guest(const protocol::Message& order) {
  const auto path = find_path(order);
  if (!path) return std::nullopt;
  return fmt::format("`psbench serve` takes no path from a client, and '{}' may be one", *path);
}

}  // namespace psbench::bench
