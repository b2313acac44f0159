#pragma once

#include <fmt/format.h>
#include <sys/random.h>

#include <cstdint>
#include <string>

#include "psbench/transport/error.h"

namespace psbench::bench {

inline std::uint64_t random_word() {
  std::uint64_t word = 0;
  transport::check_errno(::getrandom(&word, sizeof word, 0), "getrandom");
  return word;
}

/// Returns 128 random bits, in hexadecimal.
inline std::string random_token() {
  return fmt::format("{:016x}{:016x}", random_word(), random_word());
}

}  // namespace psbench::bench
