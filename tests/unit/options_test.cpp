#include "psbench/transport/options.h"

#include "property.h"

namespace psbench::transport {
namespace {

TEST(Sizes, TellDecimalFromBinaryUnits) {
  EXPECT_EQ(parse_bytes("1MB"), 1'000'000);
  EXPECT_EQ(parse_bytes("1 mib"), 1 << 20);
  EXPECT_EQ(parse_bytes("4.1GB"), 4'100'000'000);
  EXPECT_EQ(parse_bytes("64k"), 64 << 10);
  EXPECT_EQ(parse_bytes("1.5M"), 3 << 19);
  EXPECT_EQ(parse_bytes("1 Gi"), 1 << 30);
  EXPECT_EQ(parse_bytes("4096"), 4096);
  EXPECT_EQ(format_bytes(4096), "4KiB");
  EXPECT_EQ(format_bytes(1'000'000), "1MB");
}

TEST(Sizes, RefuseWhatIsAmbiguousOrImpossible) {
  for (const char* bad :
       {"", "1i", "1kk", "-1", "1.5", "nan", "inf", "1e30", "MB", "1MBs", "0x10"}) {
    EXPECT_FALSE(parse_bytes(bad)) << bad;
  }
}

TEST(Sizes, AreReadBackAsWritten) {
  expect_property([] {
    const std::uint64_t bytes = any_below(100'000) << any_below(32);
    RC_ASSERT(parse_bytes(format_bytes(bytes)).value_or(1) == bytes);
  });
}

}  // namespace
}  // namespace psbench::transport
