#include "psbench/bench/spec/traffic_matrix.h"

#include <gtest/gtest.h>

#include "psbench/base/errors.h"
#include "psbench/bench/spec/sweep.h"

namespace psbench::bench {
namespace {

TEST(TrafficMatrix, ReadsTheSameTableHoweverItWasWritten) {
  const std::vector<std::vector<std::uint64_t>> words{{0, 393'216}, {1024, 0}};
  for (const char* text :
       {"0 1572864\n4096 0\n", "0\t1.5M\n4K\t0", "  7 1.5m   # The diagonal is dropped.\n\n4k 9G\n",
        "0,1572864\n4096,0\n", "0, 1.5 MiB,\n4 KiB, 0,\n", "0;1.5M\n4K;0\n", "0 1.5 M\n4 K 0\n",
        "\"0\",\"1.5M\"\n\"4K\",\"0\"\n", "0.0e+00 1.572864e+06\n4.096e+03 0.0e+00\n",
        "[[0 1572864]\n [4096 0]]\n", "[\n[0, 1572864],\n[4096, 0]\n]\n", "0B 1536K\n4096b 0\n"}) {
    EXPECT_EQ(parse_matrix(text).words, words) << text;
    EXPECT_FALSE(parse_matrix(text).rounded) << text;
  }
}

TEST(TrafficMatrix, RoundsUpToWordsAndKeepsSmallEntriesWhenScaled) {
  const TrafficMatrix matrix = parse_matrix("0 1 0\n0 0 4000\n8000 0 0\n");
  EXPECT_TRUE(matrix.rounded);
  EXPECT_EQ(matrix.scaled_to(matrix.mean_words()).words, matrix.words);
  const std::vector<std::vector<std::uint64_t>> tenth{{0, 1, 0}, {0, 0, 100}, {200, 0, 0}};
  EXPECT_EQ(matrix.scaled_to(100).words, tenth);
}

TEST(TrafficMatrix, NamesTheLineAndTheColumnOfAFault) {
  for (const auto& [text, cause] : std::vector<std::pair<const char*, const char*>>{
           {"0 1\n\n# x\n1 x\n", "line 4, column 2: 'x' is not a size"},
           {"0 -4\n1 0\n", "line 1, column 2: '-4'"},
           {"0 nan\n1 0\n", "line 1, column 2: 'nan'"},
           {"0 1e30\n1 0\n", "line 1, column 2: '1e30'"},
           {"0 1Q\n1 0\n", "line 1, column 2: '1Q'"},
           {"0 1,000\n2,000 0\n", "line 1, column 2: '1,000'"},
           {"0;4.096\n2;0\n", "line 1, column 2: '4.096'"},
           {"0;1,5M\n2;0\n", "line 1, column 2: '1,5M'"},
           {"0,,1\n1,0,1\n1,1,0\n", "line 1, column 2: ''"},
           {"r0 r1\n0 1\n1 0\n", "line 1, column 1: 'r0'"},
           {"0 1 2\n1 0\n1 2 0\n", "line 2, column 3: the row has 2 sizes and the table 3 rows"},
           {"0 1\n1 0 5\n", "line 2, column 3: the row has 3 sizes"},
           {"", "it has 0 rows"},
           {"4\n", "it has 1 rows"},
           {"1M 0\n0 1M\n", "no rank sends to another"}}) {
    try {
      parse_matrix(text);
      ADD_FAILURE() << text;
    } catch (const UsageError& error) {
      EXPECT_TRUE(std::string(error.what()).starts_with(cause)) << error.what();
    }
  }
}

TEST(Groups, AStrideGivesEachHostThatManyRanks) {
  const auto ranks_on_four_hosts = [](Grid grid) {
    grid.push_back({"strategy", {"allreduce"}});
    return combine({grid}, {.ranks = 4, .hosts = 4}).at(0).workers;
  };
  EXPECT_EQ(ranks_on_four_hosts({{"group-stride", {"8"}}}), 32);
  EXPECT_EQ(ranks_on_four_hosts({{"group-stride", {"8"}}, {"group-size", {"2"}}}), 32);
  EXPECT_EQ(ranks_on_four_hosts({{"group-size", {"2"}}}), 4);
  EXPECT_EQ(ranks_on_four_hosts({{"group-size", {"8"}}}), 8);
}

}  // namespace
}  // namespace psbench::bench
