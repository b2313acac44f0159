#include "psbench/bench/machine/network.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/stat.h>

#include <array>
#include <bit>

#include <utility>
#include "psbench/base/errors.h"
#include "psbench/base/units.h"
#include "psbench/bench/machine/limits.h"
#include "psbench/transport/net/route.h"
#include "psbench/transport/net/socket.h"
#include "psbench/transport/owned.h"

namespace psbench::bench {
namespace {

struct Network {
  int family = AF_INET;
  std::array<std::uint8_t, 16> bytes{};
  std::uint64_t prefix = 0;

  // An address without a prefix length is a /32 or a /128.
  static std::optional<Network> parse(const std::string& text) {
    const std::size_t slash = text.find('/');
    Network network{.family = text.find(':') == std::string::npos ? AF_INET : AF_INET6};
    const std::uint64_t bits = network.family == AF_INET ? 32 : 128;
    network.prefix =
        slash == std::string::npos ? bits : parse_count(text.substr(slash + 1)).value_or(bits + 1);
    if (network.prefix > bits || text.find('\0') != std::string::npos ||
        ::inet_pton(network.family, text.substr(0, slash).c_str(), network.bytes.data()) != 1) {
      return std::nullopt;
    }
    return network;
  }

  [[nodiscard]] bool contains(const Network& other) const {
    for (std::uint64_t bit = 0; bit < prefix; ++bit) {
      if (((bytes.at(bit / 8) ^ other.bytes.at(bit / 8)) & (0x80 >> bit % 8)) != 0) return false;
    }
    return family == other.family;
  }
};

bool lies_in(const std::string& address, const std::string& cidr) {
  const auto outer = Network::parse(cidr);
  const auto inner = Network::parse(address);
  return outer && inner && outer->contains(*inner);
}

std::string numeric_text(const sockaddr* address) {
  const std::size_t size =
      address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  return transport::net::Address::unpack({reinterpret_cast<const char*>(address), size}).host();
}

std::vector<Interface> local_interfaces(bool running) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};  // Some sandboxes forbid it; a local run needs none.
  const transport::Owned<ifaddrs, ::freeifaddrs> owner(first);
  std::vector<Interface> found;
  for (const int family : {AF_INET, AF_INET6, AF_PACKET}) {
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr == nullptr || std::cmp_not_equal(each->ifa_addr->sa_family, family) ||
          ((each->ifa_flags & IFF_RUNNING) != 0) != running)
        continue;
      if (family == AF_PACKET && !running) found.push_back({each->ifa_name});
      if (family == AF_PACKET || each->ifa_netmask == nullptr) continue;
      const std::string label = each->ifa_name;
      Interface interface{transport::net::interface_of_label(label), numeric_text(each->ifa_addr)};
      if (label != interface.name) interface.label = label;
      interface.routed = transport::net::only_holds_addresses(interface.name);
      if (interface.address.find('%') != std::string::npos) continue;
      const auto mask = Network::parse(numeric_text(each->ifa_netmask)).value_or(Network{});
      for (const std::uint8_t byte : mask.bytes) interface.prefix += std::popcount(byte);
      found.push_back(interface);
    }
  }
  return found;
}

}  // namespace

bool Interface::is_loopback() const { return bench::is_loopback(address); }

std::string Interface::network() const { return fmt::format("{}/{}", address, prefix); }

bool Interface::matches(const std::string& name_or_cidr) const {
  return name == name_or_cidr || (!label.empty() && label == name_or_cidr) ||
         lies_in(address, name_or_cidr);
}

HostIdentity HostIdentity::here() {
  const std::string machine = read_first_line("/proc/sys/kernel/random/boot_id");
  struct stat network{};
  ::stat("/proc/self/ns/net", &network);
  return {machine, fmt::format("{}/{}", machine, network.st_ino), local_interfaces(true),
          local_interfaces(false)};
}

std::optional<std::string> canonical_address(const std::string& text) {
  const auto network = Network::parse(text);
  if (!network || text.find('/') != std::string::npos) return std::nullopt;
  std::array<char, INET6_ADDRSTRLEN> spelt{};
  const std::string address =
      ::inet_ntop(network->family, network->bytes.data(), spelt.data(), spelt.size());
  // A dual-stack socket shows IPv4 addresses in this mapped form.
  const bool mapped = address.starts_with("::ffff:") && address.find('.') != std::string::npos;
  return mapped ? address.substr(address.rfind(':') + 1) : address;
}

bool is_loopback(const std::string& host) {
  return host == "localhost" || lies_in(host, "127.0.0.0/8") || lies_in(host, "::1");
}

void check_interface(const std::string& name_or_cidr) {
  const bool is_name = !name_or_cidr.empty() && name_or_cidr.size() < IFNAMSIZ &&
                       name_or_cidr.find_first_of("/ ,") == std::string::npos;
  if (is_name || Network::parse(name_or_cidr)) return;
  throw UsageError(fmt::format(
      "--interface cannot be '{}': use a name such as ib0, or a network such as 10.1.0.0/16",
      name_or_cidr));
}

}  // namespace psbench::bench
