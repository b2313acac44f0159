// The files that --switches reads, and how their names are matched with the checked hosts.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <boost/algorithm/string/replace.hpp>

#include "psbench/base/errors.h"
#include "psbench/base/text_file.h"
#include "psbench/bench/study/check/switches/switch_ports.h"
#include "psbench/bench/study/check/switches/switch_tree.h"

namespace psbench::bench {
namespace {

std::string switch_and_port(const results::SwitchPort& port) {
  return port.switch_ + (port.port ? ":" + *port.port : "") +
         (port.rack ? " in " + *port.rack : "");
}

// Lists the cables and then the links between switches, or else gives the error.
std::string cabling_in(const std::string& text) {
  try {
    const Cabling cabling = parse_cabling(text, "file");
    std::string listed;
    for (const Cable& cable : cabling.cables)
      listed += fmt::format("{}{} on {}; ", cable.host, cable.nic.empty() ? "" : "/" + cable.nic,
                            switch_and_port(cable.to));
    for (const auto& [name, others] : cabling.neighbours) {
      for (const std::string& other : others)
        listed += name < other ? fmt::format("{}-{}; ", name, other) : "";
    }
    return listed;
  } catch (const FileError& error) {
    return error.what();
  }
}

std::string sample_cabling(const std::string& name) {
  return read_text_file(PSBENCH_CORPUS "/switches-file/" + name, kClusterFile);
}

TEST(Cabling, IsReadFromSlurm) {
  EXPECT_EQ(cabling_in(sample_cabling("topology-conf")),
            "node01 on leaf1; node02 on leaf1; gpu7 on leaf1; node03 on leaf2; node04 on leaf2; "
            "leaf1-spine; leaf2-spine; ");
  for (const char* text :
       {"SwitchName=top Switches=s[1-2]\nSwitchName=s1 Nodes=a\nSwitchName=s2 Nodes=b",
        "SwitchName=s1\\\n    Nodes=a\nSwitchName=s2 \\\n Nodes=b\nSwitchName=top Switches=s1,s2",
        "SwitchName=s1\xC2\xA0Nodes=a\nSwitchName=s2\tNodes=b,\nSwitchName=top Switches=s1,s2",
        "SwitchName=s1 Level=0 LinkSpeed=1 Nodes=a\nSwitchName=s2 Level=0 LinkSpeed=1 Nodes=b\n"
        "SwitchName=top Level=1 LinkSpeed=1 Nodes=a,b Switches=s[1-2]\n"})
    EXPECT_EQ(cabling_in(text), "a on s1; b on s2; s1-top; s2-top; ") << text;
  EXPECT_EQ(cabling_in("BlockName=b1 Nodes=r[1-2]n[08]-ib\nBlockSizes=2,4\n"),
            "r1n08-ib on b1; r2n08-ib on b1; ");
}

TEST(Cabling, IsReadFromIbnetdiscover) {
  const std::string text = sample_cabling("ibnetdiscover");
  EXPECT_EQ(
      cabling_in(text),
      "node01/mlx5_0 on leaf1:1; MT4123/ConnectX6 on leaf1:2; node03 on leaf2:5; leaf1-leaf2; ");
  // Switches with the same description must not become one.
  EXPECT_TRUE(cabling_in(boost::replace_all_copy(text, "leaf2", "leaf1"))
                  .ends_with("0x00000000000000a1-0x00000000000000a2; "));
  EXPECT_NE(cabling_in(text.substr(0, text.find("switchguid=0xa2"))).find("cut short"),
            std::string::npos);
}

TEST(Cabling, IsReadFromCsvAsPeopleSaveIt) {
  for (const char* text :
       {"a,s1,1,r1\nb,S1,2,r1", "# host switch port rack\na  s1 1 r1\nb  s1 2 r1\n",
        "sep=;\nHost;Switch;Port;Rack\n\"a\";\"s1\";1;r1\n;;;\nb;s1;2;r1\n",
        "Cabling of hall 2\n\nRack\tSwitch port\tSwitch name\tNode\nr1\t1\ts1\ta\nr1\t2\ts1\tb\n",
        "Host,Port,Rack,Switch,Port,Rack\na,p0,r7,s1,1,r1\nb,p0,r7,s1,2,r1\n",
        "host,note,switch,port,rack\na,\"new\ncable, 3 m\",s1,1,r1\nb,moved; check,s1,2,r1\n",
        "host,note,switch,port,rack\na,19\" shelf,s1,1,r1\nb,19\" shelf,s1,2,r1\n"})
    EXPECT_EQ(cabling_in(text), "a on s1:1 in r1; b on s1:2 in r1; ") << text;
  EXPECT_EQ(cabling_in("host,switch,nic\n\"n[1,3],m\",s1,ib0"),
            "n1/ib0 on s1; n3/ib0 on s1; m/ib0 on s1; ");
}

TEST(Cabling, ThatCannotBeReadIsExplained) {
  for (const auto& [text, complaint] : std::map<std::string, std::string>{
           {"", "puts no host on a switch"},
           {"host,switch\n", "puts no host on a switch"},
           {"a,s1\nb,,2\n", "line 2: it needs a host and a switch"},
           {"a,s1\nsee the wiki\n", "line 2: it needs a host and a switch"},
           {"machine,port,rack\na,1,r1", "line 1: the heading must have"},
           {"n[1,3],s1", "line 1: 'n[1' has a bracket"},
           {"a b,s1", "line 1: 'a b' is not a name"},
           {"a,s1\n\"b,s1\nc,s1", "line 2: a quote is not closed"},
           {"SwitchName=s1 Nodes=n[1-4", "line 1: 'n[1-4' has a bracket"},
           {"SwitchName=s1 Nodes=n[4-1]", "is not a range"},
           {"SwitchName=s1 Nodes=n[1-99999999]", "there are more than"},
           {"SwitchName=s1 Nodes=a, b", "must have no spaces"},
           {"SwitchName=s1 Nodes= LinkSpeed=1", "Nodes= has no value"},
           {"SwitchName=s1 Node=a", "did you mean 'nodes'"},
           {"SwitchName=s1 Nodes=a\nSwitchName=s1 Nodes=b", "line 2: s1 is defined twice"},
           {"SwitchName=s1 Nodes=a\nSwitchName=top Switches=s[1-2]", "s2, which has no line"},
           {"Include leaves.conf\nSwitchName=s1 Nodes=a", "scontrol show topology"},
           {"- topology: main\n  tree:\n", "scontrol show topology"},
           {"CA 7 1 0xb11 4x HDR - SW 3 1 0xa1 ( 'a mlx5_0' - 's1' )", "without -p"}})
    EXPECT_NE(cabling_in(text).find(complaint), std::string::npos) << text << "\n"
                                                                   << cabling_in(text);
}

std::string place_in(const std::string& text, const std::string& name, const std::string& nic,
                     const results::Facts& facts = {}) {
  results::Host host;
  host.name = name;
  host.nics.emplace()[nic] = facts;
  const auto ports =
      find_switch_ports(parse_cabling(text, "file"), {host}, {.name = nic, .nics = {{name, nic}}});
  return ports.empty() ? "nowhere" : switch_and_port(ports.at(name));
}

TEST(Cabling, FindsANicByItsGuidOrByItsHostsNameOrAddress) {
  const std::string fabric = sample_cabling("ibnetdiscover");
  EXPECT_EQ(place_in(fabric, "node02", "mlx5_0:1", {{"guid", "0x0000000000000b21"}}), "leaf1:2");
  EXPECT_EQ(place_in(fabric, "Node01.example", "mlx5_0:1"), "leaf1:1");
  EXPECT_EQ(place_in(fabric, "node01", "mlx5_1:1"), "nowhere");
  EXPECT_EQ(place_in("10.0.0.1,s1\n10.0.0.2,s2", "b", "eth0", {{"address", "10.0.0.2"}}), "s2");
  EXPECT_EQ(place_in("n1.east,s1\nn1.west,s2", "n1.west", "eth0"), "s2");
  EXPECT_EQ(place_in("a,s1,,,eth0\na,s2,,,eth1", "a", "eth1"), "s2");
  EXPECT_EQ(place_in("a,s1,1\na,s2,1", "a", "eth1"), "s1 or s2");
}

}  // namespace
}  // namespace psbench::bench
