// Hardware that the emulators cannot stand in for: InfiniBand, and hosts with several NICs.
#include <arpa/inet.h>
#include <gtest/gtest.h>

#include "psbench/transport/error.h"
#include "psbench/transport/verbs/ports.h"

namespace psbench::transport::verbs {
namespace {

Options verbs_options(const OptionValues& given = {}) {
  std::vector<OptionSpec> specs;
  for (const char* key : {"verbs.device", "verbs.port", "verbs.gid", "verbs.address"}) {
    specs.push_back({.key = key, .fallback = "auto"});
  }
  return {specs, given};
}

Gid gid(std::uint32_t index, ibv_gid_type type, const char* address) {
  Gid made{.index = index, .type = type};
  ::inet_pton(AF_INET6, address, made.value.raw);
  return made;
}

Port infiniband(const char* device, double rate, ibv_port_state state = IBV_PORT_ACTIVE) {
  return {.device = device,
          .pci_address = "0000:3b:00.0",
          .attributes = {.state = state},
          .gbit_per_s = rate,
          .gids = {gid(0, IBV_GID_TYPE_IB, "fe80::1")}};
}

Port roce() {
  return {.device = "roce0",
          .fabric = Fabric::Roce,
          .pci_address = "0000:5e:00.0",
          .attributes = {.state = IBV_PORT_ACTIVE},
          .gbit_per_s = 25,
          .gids = {gid(0, IBV_GID_TYPE_ROCE_V1, "fe80::1"), gid(1, IBV_GID_TYPE_ROCE_V2, "fe80::1"),
                   gid(3, IBV_GID_TYPE_ROCE_V2, "2001:db8::1"),
                   gid(6, IBV_GID_TYPE_ROCE_V1, "::ffff:192.0.2.1"),
                   gid(7, IBV_GID_TYPE_ROCE_V2, "::ffff:192.0.2.1")}};
}

std::string names_chosen(const std::vector<Port>& ports, const OptionValues& given = {}) {
  try {
    std::string names;
    for (const Port& port : choose_ports(ports, verbs_options(given))) names += port.name() + " ";
    return names;
  } catch (const Unavailable& error) {
    return error.what();
  }
}

TEST(PortChoice, KeepsTheFastestActivePorts) {
  const std::vector ports{roce(), infiniband("down", 400, IBV_PORT_DOWN), infiniband("a", 200),
                          infiniband("slow", 100), infiniband("b", 200)};
  EXPECT_EQ(names_chosen(ports), "a:1 b:1 ");
  EXPECT_EQ(names_chosen(ports, {{"verbs.device", "roce0"}}), "roce0:1 ");
  EXPECT_EQ(names_chosen(ports, {{"verbs.address", "192.0.2.1"}}), "roce0:1 ");
  EXPECT_NE(names_chosen(ports, {{"verbs.device", "c"}}).find("this host has roce0:1, down:1"),
            std::string::npos);
}

TEST(PortChoice, KeepsRoutedRailsForTheTrialToJudge) {
  std::vector ports{infiniband("management", 10), roce(), roce(), roce()};
  ports[2].device = "beside";
  ports[2].gids = {gid(3, IBV_GID_TYPE_ROCE_V2, "::ffff:192.0.2.2")};
  ports[3].device = "rail";
  ports[3].gids = {gid(1, IBV_GID_TYPE_ROCE_V2, "fe80::3"),
                   gid(3, IBV_GID_TYPE_ROCE_V2, "::ffff:198.51.100.1")};
  EXPECT_EQ(names_chosen(ports), "roce0:1 beside:1 rail:1 ");
  EXPECT_EQ(names_chosen(ports, {{"verbs.device", "roce0,rail"}}), "roce0:1 rail:1 ");
}

TEST(PortChoice, AnUnmanagedPortAsksForASubnetManager) {
  EXPECT_NE(names_chosen({infiniband("a", 200, IBV_PORT_INIT)}).find("opensm"), std::string::npos);
}

TEST(PortChoice, PartitionsMustAgreeAndHaveAFullMember) {
  EXPECT_NO_THROW(check_partitions("", 0xFFFF, 0x7FFF));
  EXPECT_THROW(check_partitions("", 0x7FFF, 0x7FFF), Error);
  EXPECT_THROW(check_partitions("", 0xFFFF, 0x8002), Error);
}

TEST(GidChoice, PassesOverThoseOfAnotherNamespace) {
  Port port = roce();
  port.gids.back().in_this_namespace = false;
  port.gids.push_back(gid(9, IBV_GID_TYPE_ROCE_V2, "::ffff:192.0.2.9"));
  EXPECT_EQ(choose_gid(port, verbs_options(), "127.0.0.1").index, 9);
}

TEST(GidChoice, PrefersRoutableRoceV2AndTheHostsOwnAddress) {
  EXPECT_EQ(choose_gid(roce(), verbs_options(), "127.0.0.1").index, 7);
  EXPECT_EQ(choose_gid(roce(), verbs_options(), "2001:db8::1").index, 3);
  EXPECT_EQ(choose_gid(roce(), verbs_options({{"verbs.gid", "6"}}), "").index, 6);
  EXPECT_THROW(choose_gid(roce(), verbs_options({{"verbs.gid", "2"}}), ""), Unavailable);
  EXPECT_EQ(choose_gid(infiniband("a", 200), verbs_options(), "").index, 0);
}

}  // namespace
}  // namespace psbench::transport::verbs
