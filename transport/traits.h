// Optional properties of a transport, beyond its Description. A module that declares none gets the
// defaults.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "psbench/transport/transport.h"

namespace psbench::transport {

/// A fact that becomes a note on the case.
constexpr const char* kNoteFact = "note";
/// The fact that names a link's egress interface.
constexpr const char* kInterfaceFact = "interface";
/// The fact that names the RDMA ports which a link uses, as "mlx5_0:1,mlx5_1:1". Their counters
/// are then recorded.
constexpr const char* kRdmaPortsFact = "rdma_ports";
/// The fact that says that a link copied scattered payloads into one buffer to send them. Its value
/// is the largest size in bytes for which the link does so.
constexpr const char* kPackedFact = "packed";

/// The workload of one end of a link, from which its memory use is estimated.
struct LinkLoad {
  const Options& options;
  bool one_host = true;
  std::uint64_t max_payload = 0;
  std::uint64_t incoming_extent = 0;
  bool lands = false;     ///< Whether it has an inbox. Without one, it borrows incoming payloads.
  bool has_rdma = false;  ///< Whether its host has an RDMA port.

  [[nodiscard]] bool borrows() const { return incoming_extent > 0 && !lands; }
};

struct Traits {
  /// Its links sleep only through scheduler.h, and those that make progress only during their calls
  /// override progress_until(). Links may then share threads; otherwise each has its own.
  bool cooperative = false;
  /// A link is one TCP connection to the listener's packed net::Address, which ssh can forward.
  bool can_tunnel = false;
  /// It either sends through the interface that the user chose, whatever the routes say, or fails.
  bool keeps_to_interface = false;
  /// The host memory that one end of a link uses besides its windows, including kernel buffers.
  std::uint64_t (*link_bytes)(const LinkLoad& load) = [](const LinkLoad&) -> std::uint64_t {
    return 1 << 20;
  };
  std::uint32_t link_descriptors = 4;
  /// Environment variables with this prefix configure it, and so are forwarded to every host.
  std::string variable_prefix;

  // The keys of the facts that reports and the diagnosis use.
  std::string route_fact;  ///< Names the path that the data took, which is shown beside the result.
  std::string link_rate_fact;           ///< Gives the port's rate in Gbit/s.
  std::vector<std::string> port_facts;  ///< Together they name the port on its host.
  /// The facts that vary between runs by themselves, and so do not indicate a changed set-up.
  std::vector<std::string> varying_facts;
  /// The options that bound the bytes in flight, which the diagnosis suggests raising.
  std::vector<std::string> window_options;

  /// The extra host memory and descriptors that each thread with links uses. The descriptors count
  /// only on a host with an RDMA port.
  std::uint64_t (*thread_bytes)(const LinkLoad& load) = [](const LinkLoad&) -> std::uint64_t {
    return 0;
  };
  std::uint32_t thread_descriptors = 0;
  /// The option that lists the NICs which it may use, if it drives NICs directly.
  std::string nic_option;
  /// Among the transports that find NICs on every host, `psbench check` picks the highest value.
  std::uint32_t nic_preference = 0;
  /// Both ends of a cooperative link may each send one message of up to this size before either
  /// receives.
  std::uint64_t duplex_bytes = 0;
  /// Its links carry a message's displacement, and land each payload at its destination().
  bool lands_at_destination = false;
  /// The bytes for `--chunk auto` in GPU memory, if they differ from the Description's.
  std::uint64_t auto_chunk_on_gpu = 0;
};

}  // namespace psbench::transport

/// Use this beside PSBENCH_TRANSPORT_MODULE. `describe` is a function that fills in a Traits&.
#define PSBENCH_TRANSPORT_TRAITS(describe)                                       \
  extern "C" void psbench_transport_traits(psbench::transport::Traits* traits) { \
    describe(*traits);                                                           \
  }
