// What a transport may say of itself beyond its Description. All of it is optional: a module that
// says nothing gets the defaults.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "psbench/transport/scheduler.h"
#include "psbench/transport/transport.h"

namespace psbench::transport {

/// A fact that becomes a note on the case.
constexpr const char* kNoteFact = "note";
/// The fact that names the network interface by which a link's data leaves its host.
constexpr const char* kInterfaceFact = "interface";
/// The fact that names the RDMA ports which a link uses, as "mlx5_0:1,mlx5_1:1". Their counters
/// are then recorded.
constexpr const char* kRdmaPortsFact = "rdma_ports";
/// The fact by which a link says that it copied scattered payloads together to send them. It
/// gives the size up to which it does so, in bytes.
constexpr const char* kPackedFact = "packed";

/// What one end of a link is asked to do.
struct LinkLoad {
  const Options& options;
  bool one_host = true;
  std::uint64_t max_payload = 0;
  std::uint64_t incoming_extent = 0;
  bool lands = false;     ///< Or else it borrows what comes in.
  bool has_rdma = false;  ///< Whether its host has an RDMA port.

  [[nodiscard]] bool borrows() const { return incoming_extent > 0 && !lands; }
};

/// New members go at the end, where modules that do not know them leave them alone.
struct Traits {
  /// Its links sleep only by way of scheduler.h, and those that move data only during their calls
  /// are AsyncLinks. They may then share threads; otherwise each has its own.
  bool cooperative = false;
  /// A link is one TCP connection to the listener's packed net::Address, which ssh can forward.
  bool can_tunnel = false;
  /// It sends by the interface that the user chose, whatever the routes say, or else fails.
  bool keeps_to_interface = false;
  /// The host memory that one end of a link takes besides its windows, the kernel's buffers too.
  std::uint64_t (*link_bytes)(const LinkLoad& load) = [](const LinkLoad&) -> std::uint64_t {
    return 1 << 20;
  };
  std::uint32_t link_descriptors = 4;
  /// Environment variables that begin so change what it does, and so go to every host.
  std::string variable_prefix;

  // The keys of the facts that reports and the diagnosis use.
  std::string route_fact;               ///< What the data went over; shown beside the result.
  std::string link_rate_fact;           ///< The port's rate, in Gbit/s.
  std::vector<std::string> port_facts;  ///< Together they name the port on its host.
  /// These differ from run to run by themselves, and are no sign of a changed set-up.
  std::vector<std::string> varying_facts;
  /// The options that bound the bytes in flight, which the diagnosis suggests raising.
  std::vector<std::string> window_options;

  /// The host memory and the descriptors that each thread with links takes besides. The
  /// descriptors count only on a host with an RDMA port.
  std::uint64_t (*thread_bytes)(const LinkLoad& load) = [](const LinkLoad&) -> std::uint64_t {
    return 0;
  };
  std::uint32_t thread_descriptors = 0;
  /// If it drives NICs of its own, the option that lists those which it may use.
  std::string nic_option;
  /// Of the transports that find NICs on every host, `psbench check` takes the highest.
  std::uint32_t nic_preference = 0;
  /// Both ends of a cooperative link may each send one message of up to this size before either
  /// receives.
  std::uint64_t duplex_bytes = 0;
  /// borrow() returns the sender's own memory, so that landing a payload is only a copy by the
  /// receiving CPU. psbench may then make that copy itself, and verify the data in the same pass.
  bool lends_senders_memory = false;
};

/// A link whose sends may need later calls at this end before they arrive.
class AsyncLink : public Link {
 public:
  /// Keeps what was sent moving while the caller waits for something else. It returns once done()
  /// is true, or sooner if nothing more needs this end.
  virtual void progress_until(const std::function<bool()>& done) = 0;
};

/// A second base class for a cooperative link that can send several messages for the price of one.
class BatchSender {
 public:
  /// As send() for each. They have payloads. With `more`, another batch follows at once, and these
  /// may wait for it.
  virtual void send_batch(std::span<const Message> messages, bool more) = 0;

 protected:
  ~BatchSender() = default;
};

/// A second base class for a link that counts something of its own. psbench asks before and after
/// each timed part, while the link is idle, and adds the growth to its host's `counters`.
class LinkCounters {
 public:
  /// Totals so far, under keys such as "mine/retries". A name that begins with "min_" is a gauge.
  [[nodiscard]] virtual std::map<std::string, double> counters() const = 0;

 protected:
  ~LinkCounters() = default;
};

/// Empty for a link that counts nothing.
inline std::map<std::string, double> counters_of(const Link& link) {
  const auto* counting = dynamic_cast<const LinkCounters*>(&link);
  return counting != nullptr ? counting->counters() : std::map<std::string, double>{};
}

}  // namespace psbench::transport

/// Beside PSBENCH_TRANSPORT_MODULE. `describe` is a function that fills in a Traits&.
#define PSBENCH_TRANSPORT_TRAITS(describe)                                                       \
  extern "C" void psbench_transport_traits(psbench::transport::Traits* traits, std::size_t size, \
                                           psbench::transport::SchedulerLookup lookup) {         \
    if (size < sizeof *traits) return; /* An older program has no room for them. */              \
    psbench::transport::set_scheduler_lookup(lookup);                                            \
    describe(*traits);                                                                           \
  }
