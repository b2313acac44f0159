#include "psbench/bench/system/redact.h"

#include <gtest/gtest.h>

namespace psbench::bench {
namespace {

TEST(Redact, KeepsTheProgramAndTheNamesOfVariables) {
  EXPECT_EQ(without_secrets(" build/psbench "), "build/psbench");
  EXPECT_EQ(without_secrets("env SSHPASS=x sshpass -e ssh"), "env SSHPASS=*** sshpass ***");
  EXPECT_EQ(without_secrets("A='x y' B=\"x y\" ssh"), "A=*** B=*** ssh");
}

TEST(Redact, NoWayOfWritingAValueKeepsIt) {
  for (const char* command :
       {"sshpass -p hunter2 ssh", "sshpass -phunter2 ssh", "A=a\\ hunter2 ssh", "A='a hunter2",
        "A=$(echo hunter2 ) ssh", "A=`echo hunter2 ` ssh", "A=${B:- hunter2 } ssh",
        R"(A="a\" hunter2 " ssh)", "env -S 'A=hunter2 ssh'", "echo hunter2 | ssh", "A=a<<< hunter2",
        "ssh\n--token=hunter2", "A=\"it's\"' hunter2 ' ssh"}) {
    EXPECT_EQ(without_secrets(command).find("hunter2"), std::string::npos) << command;
  }
}

TEST(Redact, ACommandLineLosesOnlyTheValuesOfItsCommands) {
  using Words = std::vector<std::string>;
  EXPECT_EQ(
      command_line_without_secrets({"psbench", "--set", "a.b=c", "--ssh_command=A=b ssh",
                                    "--baseline", "old --x y", "--candidate", "A=b new",
                                    "--condor-line", "environment = A=b", "--label=a b"}),
      (Words{"psbench", "--set", "a.b=c", "--ssh_command=A=*** ssh", "--baseline", "old ***",
             "--candidate", "A=*** new", "--condor-line", "environment = ***", "--label=a b"}));
}

}  // namespace
}  // namespace psbench::bench
