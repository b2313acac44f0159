// What one more launch, with each role's tasks on the hosts in reverse order, says about a hop. It
// gives the hosts of a ring new partners. Where it uses the same hops again, it tells a slow hop
// from one that was unlucky, or that started last and so lost the contest for a port.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

class ReverseOrder {
 public:
  using HostPair = std::pair<std::string, std::string>;

  /// If the case had no such launch, this names and refutes nothing.
  explicit ReverseOrder(const Case& measured);

  [[nodiscard]] bool names(const std::vector<std::string>& hosts) const {
    return named_.contains(hosts);
  }
  /// Whether it used the hop again, and named neither the hop nor one of its hosts.
  [[nodiscard]] bool refutes(const std::string& from, const std::string& to) const;
  /// Whether it named nothing of the host's, when the case itself has just one launch to go by.
  [[nodiscard]] bool refutes(const std::string& host) const;
  /// The slow hops that the usual order does not use.
  [[nodiscard]] std::vector<HostPair> new_slow_hops() const;

 private:
  std::set<std::vector<std::string>> named_;
  std::set<HostPair> used_again_;
  bool is_second_launch_ = false;
};

}  // namespace psbench::results
