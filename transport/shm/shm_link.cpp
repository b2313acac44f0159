#include "psbench/transport/shm/shm_link.h"

#include <cstring>

#include "psbench/transport/shm/mailbox.h"

namespace psbench::transport::shm {
namespace {

class ShmLink final : public Link {
 public:
  ShmLink(const LinkSpec& spec, net::Dialer& dialer) : spec_(spec), dialer_(dialer) {}

  std::string address() override { return dialer_.address(spec_); }

  void connect(const std::string& peer_address) override {
    Waiter& waiter = *spec_.waiter;
    mailbox_ =
        std::make_unique<Mailbox>(dialer_.connect(spec_, peer_address), spec_.listens, waiter);
    mailbox_->send({.offset = spec_.outbox.offset, .size = spec_.outbox.size});
    if (spec_.outbox) {
      const auto& region = dynamic_cast<const SharedRegion&>(*spec_.outbox.region);
      net::send_file(mailbox_->socket(), region.file(), waiter);
    }
    if (const Message window = mailbox_->receive(); window.size > 0) {
      const FileDescriptor file = net::receive_file(mailbox_->socket(), waiter);
      peer_region_ = Mapping(file, window.offset + window.size, false);
      peer_outbox_ = peer_region_.bytes().subspan(window.offset);
      prefer_huge_pages(peer_outbox_);
    }
  }

  void send(const Message& message) override {
    check_bounds(message, spec_.outbox.size);
    mailbox_->send(message);
  }

  Message receive() override {
    const Message message = mailbox_->receive();
    if (message.size == 0) return message;
    check_bounds(message, peer_outbox_.size());
    payload_ = peer_outbox_.subspan(message.offset, message.size);
    if (spec_.inbox) {
      check_bounds(message, spec_.inbox.size);
      std::memcpy(spec_.inbox.data() + message.offset, payload_.data(), payload_.size());
    }
    return message;
  }

  std::span<const std::byte> borrow() override { return payload_; }
  void release() override {}

 private:
  LinkSpec spec_;
  net::Dialer& dialer_;
  std::unique_ptr<Mailbox> mailbox_;
  Mapping peer_region_;
  std::span<std::byte> peer_outbox_;
  std::span<const std::byte> payload_;
};

}  // namespace

std::unique_ptr<Link> make_link(const LinkSpec& spec, net::Dialer& dialer) {
  return std::make_unique<ShmLink>(spec, dialer);
}

}  // namespace psbench::transport::shm
