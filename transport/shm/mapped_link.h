#pragma once

#include <array>
#include <memory>

#include "psbench/transport/net/dialer.h"
#include "psbench/transport/shm/mailbox.h"
#include "psbench/transport/traits.h"

namespace psbench::transport::shm {

/// A link on one host, whose receiver maps the sender's outbox. The payloads do not travel, so
/// every message of a run has a slot of its own in the mailbox: that is what its message rate
/// counts.
class MappedLink : public Link {
 public:
  /// One end uses half of the mailbox, and its share of a thread's memory.
  static std::uint64_t link_bytes(const LinkLoad& /*load*/) { return 96 << 10; }

  std::string address() final { return dialer_.address(spec_); }
  void connect(const std::string& peer_address) final;
  void send(const Message& message) final { send_batch({&message, 1}, false); }
  void send_batch(std::span<const Message> messages, bool more) final;
  void send_run(const Run& run, bool more, Waiter& waiter) final;
  Message receive() final { return receive_run(1).first; }
  Run receive_run(std::uint64_t most) final;
  std::span<const std::byte> borrow() override { return payload_; }
  void release() final {}

 protected:
  MappedLink(const LinkSpec& spec, net::Dialer& dialer, MemoryKind memory)
      : spec_(spec), dialer_(dialer), in_host_memory_(memory == MemoryKind::Host) {}

  /// Sends what the peer's map_region() needs.
  virtual void share_region(const Region& region, const FileDescriptor& socket) = 0;
  /// Maps the peer's region, whose window ends at `offset + size`, and returns the region's start.
  virtual const std::byte* map_region(const FileDescriptor& socket, std::uint64_t offset,
                                      std::uint64_t size) = 0;
  /// `rest` is what the run has after this payload, and may be prefetched.
  virtual void copy(std::byte* to, std::span<const std::byte> from,
                    std::span<const std::byte> rest) = 0;

  [[nodiscard]] const LinkSpec& spec() const { return spec_; }
  /// The next message's payload, or an empty span if that message has not arrived.
  [[nodiscard]] std::span<const std::byte> next_payload() const;

 private:
  [[nodiscard]] const std::byte* outbox_to_inline() const {
    return in_host_memory_ ? spec_.outbox.data() : nullptr;
  }
  void land(const Run& run);

  LinkSpec spec_;
  net::Dialer& dialer_;
  bool in_host_memory_;
  std::unique_ptr<Mailbox> mailbox_;
  alignas(std::uint64_t) Mailbox::InlinePayload inline_payload_{};
  std::span<const std::byte> peer_outbox_;
  std::span<const std::byte> payload_;
  // A small vector alternates between at most two copies, so the first of these is likely next.
  std::array<const std::byte*, 2> earlier_payloads_{};
};

}  // namespace psbench::transport::shm
