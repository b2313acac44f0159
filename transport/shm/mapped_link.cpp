#include "psbench/transport/shm/mapped_link.h"

namespace psbench::transport::shm {

void MappedLink::connect(const std::string& peer_address) {
  mailbox_ =
      std::make_unique<Mailbox>(dialer_.connect(spec_, peer_address), spec_.listens, *spec_.waiter);
  const Message window = net::trade_struct(
      mailbox_->socket(), Message{.offset = spec_.outbox.offset, .size = spec_.outbox.size},
      *spec_.waiter);
  if (spec_.outbox) share_region(*spec_.outbox.region, mailbox_->socket());
  if (window.size > 0) {
    peer_outbox_ = {map_region(mailbox_->socket(), window.offset, window.size) + window.offset,
                    window.size};
  }
}

void MappedLink::send_batch(std::span<const Message> messages, bool /*more*/) {
  for (const Message& message : messages) check_bounds(message, spec_.outbox.size);
  const std::byte* outbox = outbox_to_inline();
  for (const Message& message : messages) mailbox_->post(message, outbox);
  mailbox_->wake_receiver();
}

[[gnu::flatten]] void MappedLink::send_run(const Run& run, bool /*more*/, Waiter& waiter) {
  // A sleeping receiver is woken early, so that it works while the rest are posted.
  constexpr std::uint64_t kWakeEvery = 64;
  check_source(run, spec_.outbox.size);
  const std::byte* outbox = outbox_to_inline();
  for_each_message(run, waiter, [&](std::uint64_t index) {
    mailbox_->post(run.at(index), outbox);
    if (index % kWakeEvery == 0 || index + 1 == run.count) mailbox_->wake_receiver();
  });
}

[[gnu::flatten]] Run MappedLink::receive_run(std::uint64_t most) {
  const auto [first, inlined] = mailbox_->receive(inline_payload_, earlier_payloads_[0]);
  Run run{first};
  if (first.size == 0) return run;
  // On a GPU, a chunk is one copy or one kernel.
  if (in_host_memory_ && most > 1) mailbox_->extend(run, most);
  check_source(run, peer_outbox_.size());
  payload_ = inlined && run.count == 1
                 ? std::span<const std::byte>(inline_payload_).first(first.size)
                 : peer_outbox_.subspan(first.offset, run.bytes());
  earlier_payloads_ = {earlier_payloads_[1],
                       in_host_memory_ && !inlined ? payload_.data() : nullptr};
  if (spec_.inbox) land(run);
  return run;
}

void MappedLink::land(const Run& run) {
  check_destination(run, spec_.inbox.size);
  std::byte* destination = spec_.inbox.data() + run.first.destination();
  for (std::uint64_t done = 0; done < payload_.size(); done += run.first.size) {
    const auto rest = payload_.subspan(done + run.first.size);
    copy(destination + done, payload_.subspan(done, run.first.size), rest);
  }
}

std::span<const std::byte> MappedLink::next_payload() const {
  const std::optional<Message> next = mailbox_->peek();
  if (!next || next->size == 0) return {};
  check_bounds(*next, peer_outbox_.size());
  return peer_outbox_.subspan(next->offset, next->size);
}

}  // namespace psbench::transport::shm
