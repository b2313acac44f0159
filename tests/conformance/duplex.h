#pragma once

#include <span>
#include <vector>

#include "peer.h"

namespace psbench::conformance {

constexpr std::uint32_t kUnwritten = 77;

// Both directions, each either borrowed or landed.
struct Duplex {
  Duplex(Peer& own, std::uint64_t bytes, std::uint64_t max_payload, bool lands)
      : peer(own),
        outbox(peer.make_window(bytes, {.outbox = true}, 1)),
        inbox(lands ? peer.make_window(bytes, {.inbox = true}, kUnwritten) : transport::Window{}),
        link(peer.connect(outbox, inbox, max_payload)) {}

  void send(std::span<const transport::Message> messages) {
    if (batch == 0) {
      for (const transport::Message& message : messages) link.send(message);
      return;
    }
    for (; messages.size() > batch; messages = messages.subspan(batch))
      link.send_batch(messages.first(batch), true);
    link.send_batch(messages, false);
  }

  // One end sends the messages, with new contents, and the other checks them and replies.
  void turn(bool sends, const std::vector<transport::Message>& messages, std::uint32_t weight) {
    if (sends) {
      peer.fill(outbox, weight);
      send(messages);
      peer.expect(link, {.tag = weight}, {}, 0);
    } else {
      for (const transport::Message& message : messages) peer.expect(link, message, inbox, weight);
      link.send({.tag = weight});
      link.flush();
    }
  }

  void turn_each_way(const std::vector<transport::Message>& messages, std::uint32_t weight) {
    turn(peer.listens(), messages, weight);
    turn(!peer.listens(), messages, weight + 1);
  }

  Peer& peer;
  transport::Window outbox;
  transport::Window inbox;
  transport::Link& link;
  std::size_t batch = 0;  // With 0, each message is sent by itself.
};

template <class Exception, class Action>
void require_throws(Action action) {
  try {
    action();
  } catch (const Exception&) {
    return;
  }
  require(false, "it throws");
}

}  // namespace psbench::conformance
