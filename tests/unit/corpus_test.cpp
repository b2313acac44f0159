#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "../fuzz/targets.h"

namespace psbench::test {

TEST(FuzzCorpus, NoSeedOrFindingTroublesItsParser) {
  for (const auto& [name, target] : fuzz_targets()) {
    int files = 0;
    for (const std::filesystem::path& file :
         std::filesystem::directory_iterator(PSBENCH_CORPUS "/" + name)) {
      std::ostringstream text;
      text << std::ifstream(file, std::ios::binary).rdbuf();
      EXPECT_NO_THROW(target(text.str())) << file;
      ++files;
    }
    EXPECT_GT(files, 0) << name;
    EXPECT_NO_THROW(target(std::string(1'000'000, '['))) << name;
  }
}

}  // namespace psbench::test
