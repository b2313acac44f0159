#pragma once

#include <functional>
#include <string>

#include "psbench/results/format/document.h"

namespace psbench::results {

/// One counter of one host.
struct HostCounter {
  double value = 0;
  std::string key;
  std::string host;
};

/// A measured case's figures and counters, as the diagnosis asks for them. The case must outlive
/// it.
struct Evidence {
  explicit Evidence(const Case& of);

  /// Over all hosts. What is absent gives no evidence, and so counts as 0 here.
  [[nodiscard]] double total(const std::string& key) const;
  /// Of all hosts' counters whose keys are wanted.
  [[nodiscard]] HostCounter largest(const std::function<bool(const std::string&)>& wanted) const;
  [[nodiscard]] HostCounter largest_of(const std::string& key) const {
    return largest([&](const std::string& each) { return each == key; });
  }
  /// Whether the payload went through the tasks' TCP sockets, whichever the transport.
  [[nodiscard]] bool over_tcp() const { return total("tcp/bytes_sent") >= wire_bytes / 2; }

  const Case& measured;
  Counters totals;
  double seconds = 0;
  double wire_bytes = 0;
  double link_ends = 0;  ///< Of all launches together.
  RoleCost receiver;
  /// The share of its time in which the busier role was not waiting.
  double busiest_share = 0;
  /// The sum of the roles' such shares. Well below 1, there is time in which neither end works.
  double working_share = 0;
};

}  // namespace psbench::results
