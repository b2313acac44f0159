#include "psbench/bench/launch/serve/handshake.h"

#include <fmt/format.h>

#include <boost/algorithm/string/trim.hpp>
#include <cstdlib>

#include "psbench/base/errors.h"
#include "psbench/bench/control/protocol.h"
#include "psbench/bench/launch/cluster_files/host_names.h"
#include "psbench/bench/launch/keyed_hash.h"
#include "psbench/bench/machine/host.h"
#include "psbench/transport/net/socket.h"

namespace psbench::bench::serving {

std::string version() {
  return fmt::format("{} (protocol {})", psbench_version(), protocol::kVersion);
}

std::string proof_of(Side side, const std::string& secret, const std::string& servers_nonce,
                     const std::string& clients_nonce) {
  return keyed_hash(secret, fmt::format("{} {} {}:", side == Side::Client ? "client" : "server",
                                        servers_nonce, clients_nonce));
}

bool proofs_match(const std::string& given, const std::string& due) {
  if (given.size() != due.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < due.size(); ++i) difference |= given[i] ^ due[i];
  return difference == 0;
}

bool read_line(const transport::FileDescriptor& socket, std::string& line) {
  constexpr std::size_t kLongestLine = 512;
  for (char next = 0;
       transport::net::receive_some(socket, std::as_writable_bytes(std::span(&next, 1))) > 0;) {
    if (next == '\n') return true;
    line += next;
    if (line.size() > kLongestLine) throw transport::Error("it sent something else");
  }
  return false;
}

void write_line(const transport::FileDescriptor& socket, const std::string& line) {
  const std::string text = line + '\n';
  transport::net::bytes_moved(
      ::send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT), "send");
}

std::optional<std::string> secret_from_environment() {
  const char* variable = std::getenv(kSecretVariable);
  // A secret that is read from a file often keeps its line end.
  std::string secret = boost::trim_copy(std::string(variable != nullptr ? variable : ""));
  if (secret.empty()) return std::nullopt;
  if (secret.size() >= kShortestSecret) return secret;
  throw UsageError(fmt::format(
      "{} needs {} characters or more; use the whole secret that `psbench serve` generates "
      "without it, or make one with `openssl rand -hex 16`",
      kSecretVariable, kShortestSecret));
}

HostAndPort HostAndPort::parse(const std::string& text, const std::string& flag) {
  try {
    const HostAndRest parts = split_host(boost::trim_copy(text));
    if (parts.host.find('@') != std::string::npos)
      throw UsageError("there is no login, so drop the user's name");
    if (parse_count(parts.host)) throw UsageError("a port needs a colon before it");
    return {parts.host.empty() ? "" : parse_host(parts.host).name,
            parts.rest ? parse_port(*parts.rest) : kDefaultPort};
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("--{} cannot be '{}': {}", flag, text, error.what()));
  }
}

std::string HostAndPort::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace psbench::bench::serving
