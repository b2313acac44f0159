#include <arpa/inet.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <tuple>

#include "psbench/transport/error.h"
#include "psbench/transport/rdma_ports.h"
#include "psbench/transport/verbs/ports.h"

namespace psbench::transport::verbs {
namespace {

bool is_ipv4(const Gid& gid) { return gid.text().find(':') == std::string::npos; }

bool is_link_local(const Gid& gid) {
  return gid.text().starts_with("fe80:") || gid.text().starts_with("169.254.");
}

bool has_address(const Port& port, const std::string& address) {
  return std::any_of(port.gids.begin(), port.gids.end(),
                     [&](const Gid& gid) { return gid.text() == address; });
}

std::vector<Port> allowed_ports(const std::vector<Port>& ports, const Options& options) {
  const std::string& device = options.text("verbs.device");
  const std::string& address = options.text("verbs.address");
  const auto number = options.number("verbs.port");
  std::vector<Port> allowed;
  std::vector<std::string> names;
  for (const Port& port : ports) {
    names.push_back(port.name());
    // Only RoCE shows its IP addresses in its GIDs. On other fabrics, rdma_cm checks the address.
    if (lists_port(device, port.name()) && number.value_or(port.number) == port.number &&
        (address == "auto" || port.fabric != Fabric::Roce || has_address(port, address))) {
      allowed.push_back(port);
    }
  }
  const auto owns_address = [&](const Port& port) { return has_address(port, address); };
  if (std::any_of(allowed.begin(), allowed.end(), owns_address))
    std::erase_if(allowed, std::not_fn(owns_address));
  if (allowed.empty()) {
    throw Unavailable(fmt::format(
        "no RDMA port fits verbs.device, verbs.port and verbs.address; this host has {}",
        fmt::join(names, ", ")));
  }
  return allowed;
}

[[noreturn]] void throw_port_down(const Port& port) {
  const bool unmanaged =
      port.fabric == Fabric::InfiniBand && port.attributes.state != IBV_PORT_DOWN;
  throw Unavailable(fmt::format(
      "RDMA port {} is down ({}); {}", port.name(), ibv_port_state_str(port.attributes.state),
      unmanaged ? "start a subnet manager, such as opensm"
                : "check the cable, and bring its interface up with `ip link set NAME up`"));
}

}  // namespace

std::string Gid::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(AF_INET6, value.raw, text.data(), text.size());
  const std::string address = text.data();
  const bool mapped = address.starts_with("::ffff:") && address.find('.') != std::string::npos;
  return mapped ? address.substr(address.rfind(':') + 1) : address;
}

std::vector<Port> choose_ports(const std::vector<Port>& ports, const Options& options) {
  std::vector<Port> chosen = allowed_ports(ports, options);
  const auto preference = [](const Port& port) {
    const bool addressed = port.fabric != Fabric::Roce ||
                           !std::all_of(port.gids.begin(), port.gids.end(), is_link_local);
    return std::tuple(port.active(), !port.pci_address.empty(), addressed, port.gbit_per_s,
                      port.fabric);
  };
  const Port best = *std::max_element(
      chosen.begin(), chosen.end(),
      [&](const Port& a, const Port& b) { return preference(a) < preference(b); });
  if (!best.active()) throw_port_down(best);
  const bool listed = options.text("verbs.device").find(',') != std::string::npos;
  std::erase_if(chosen, [&](const Port& port) {
    return listed ? !port.active() : preference(port) != preference(best);
  });
  return chosen;
}

void check_partitions(const std::string& path, std::uint16_t own, std::uint16_t peers) {
  constexpr unsigned kFullMember = 0x8000;
  const bool same = (own | kFullMember) == (peers | kFullMember);
  if (same && ((own | peers) & kFullMember) != 0) return;
  throw Error(fmt::format(
      "the ports ({}) have the partition keys {:#06x} and {:#06x}, {}; set verbs.pkey to the index "
      "of a partition that both are in, and one as a full member",
      path, own, peers, same ? "and both are limited members" : "which differ"));
}

Gid choose_gid(const Port& port, const Options& options, const std::string& host) {
  const auto index = options.number("verbs.gid");
  const std::string& address = options.text("verbs.address");
  const auto preference = [&](const Gid& gid) {
    return std::tuple(gid.text() == address, !is_link_local(gid), gid.in_this_namespace,
                      gid.type == IBV_GID_TYPE_ROCE_V2, gid.text() == host, is_ipv4(gid));
  };
  std::optional<Gid> best;
  std::vector<std::string> entries;
  for (const Gid& gid : port.gids) {
    entries.push_back(fmt::format("{} ({})", gid.index, gid.text()));
    if (index.value_or(gid.index) != gid.index) continue;
    if (!best || (port.fabric == Fabric::Roce && preference(gid) > preference(*best))) best = gid;
  }
  if (best) return *best;
  if (entries.empty()) {
    throw Unavailable(
        fmt::format("RDMA port {} has no GID; give its interface an IP address", port.name()));
  }
  throw Unavailable(fmt::format("RDMA port {} has no GID {}; set verbs.gid to one of {}",
                                port.name(), index.value_or(0), fmt::join(entries, ", ")));
}

}  // namespace psbench::transport::verbs
