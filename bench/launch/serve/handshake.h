// The three lines of JSON with which `psbench serve` and its client begin. Each side proves that it
// holds the secret by hashing the other's fresh nonce, so a recorded handshake is of no use. The
// agent's protocol follows on the same connection.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "psbench/base/fields.h"
#include "psbench/transport/file_descriptor.h"

namespace psbench::bench::serving {

constexpr std::uint16_t kDefaultPort = 7340;

struct Challenge {
  std::string psbench;  ///< This member must keep its name in every release.
  std::string nonce;
  PSBENCH_FIELDS(psbench, nonce)
};

struct Response {
  std::string psbench;
  std::string nonce;
  std::string proof;
  PSBENCH_FIELDS(psbench, nonce, proof)
};

enum class Outcome : std::uint8_t { WrongSecret, OtherVersion, Busy, Admitted };

struct Verdict {
  Outcome outcome = Outcome::WrongSecret;
  std::string proof;
  std::string busy_with;  ///< The address of the client that is being served.
  std::string address;    ///< The server's own address, which NAT may hide from the client.
  std::uint16_t starting_port = 0;
  PSBENCH_FIELDS(outcome, proof, busy_with, address, starting_port)
};

/// Names the release and its control protocol.
std::string version();

enum class Side : std::uint8_t { Client, Server };
std::string proof_of(Side side, const std::string& secret, const std::string& servers_nonce,
                     const std::string& clients_nonce);
/// Compares in constant time.
bool proofs_match(const std::string& given, const std::string& due);

/// Reads what has come of a line, and nothing beyond it. Returns whether the line is complete.
/// Throws transport::Error if the connection has ended or the line is too long.
bool read_line(const transport::FileDescriptor& socket, std::string& line);
/// The line must fit into the socket's buffer. Throws transport::Error.
void write_line(const transport::FileDescriptor& socket, const std::string& line);

/// Returns PSBENCH_TOKEN, if it is set. Throws UsageError if it is too short to be safe.
std::optional<std::string> secret_from_environment();

struct HostAndPort {
  std::string host;
  std::uint16_t port = kDefaultPort;

  /// Reads "HOST", "HOST:PORT", "[IPV6]:PORT" and ":PORT". Throws UsageError, naming the flag.
  static HostAndPort parse(const std::string& text, const std::string& flag);
  [[nodiscard]] std::string text() const;
};

}  // namespace psbench::bench::serving
