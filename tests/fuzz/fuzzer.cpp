#include <cstdint>
#include <cstdlib>

#include "targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const name = std::getenv("PSBENCH_FUZZ_TARGET");
  psbench::test::fuzz_targets().at(name != nullptr ? name : "")(std::string(data, data + size));
  return 0;
}
