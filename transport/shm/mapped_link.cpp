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
  mailbox_->send(messages, inlines_ && spec_.outbox ? spec_.outbox.data() : nullptr);
}

Message MappedLink::receive() {
  const Message message = mailbox_->receive(inline_payload_);
  if (message.size == 0) return message;
  check_bounds(message, peer_outbox_.size());
  payload_ = inlines_ && message.size <= inline_payload_.size()
                 ? std::span<const std::byte>(inline_payload_).first(message.size)
                 : peer_outbox_.subspan(message.offset, message.size);
  if (spec_.inbox) {
    check_bounds(message, spec_.inbox.size);
    copy(spec_.inbox.data() + message.offset, payload_);
  }
  return message;
}

std::span<const std::byte> MappedLink::next_payload() const {
  const std::optional<Message> next = mailbox_->peek();
  if (!next || next->size == 0) return {};
  check_bounds(*next, peer_outbox_.size());
  return peer_outbox_.subspan(next->offset, next->size);
}

}  // namespace psbench::transport::shm
