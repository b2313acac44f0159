#pragma once

#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <string>

namespace psbench::bench {

constexpr std::size_t kShortestSecret = 16;
constexpr const char* kSecretVariable = "PSBENCH_TOKEN";

/// Only a holder of the secret can compute this for a given text.
inline std::string keyed_hash(const std::string& secret, const std::string& text) {
  return to_string(boost::uuids::name_generator_sha1(boost::uuids::ns::oid())(text + secret));
}

}  // namespace psbench::bench
