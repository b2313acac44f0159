// What every transport promises of the required operations in transport/link.h.
#include <csignal>
#include <future>
#include <random>
#include <thread>

#include "duplex.h"

namespace psbench::conformance {
namespace {

using transport::Link;
using transport::Message;
using transport::Window;

// Covers a window with payloads of every size up to `most`, and empty messages among them.
std::vector<Message> mixed_messages(std::uint64_t bytes, std::uint64_t most) {
  std::mt19937_64 random(bytes);  // The same at both ends.
  std::vector<Message> messages;
  for (std::uint64_t offset = 0; offset < bytes;) {
    const std::uint64_t size = std::min((most >> random() % 20) / 4 * 4, bytes - offset);
    messages.push_back({.tag = random(), .offset = size > 0 ? offset : 0, .size = size});
    offset += size;
  }
  return messages;
}

TEST_P(Conformance, MessagesWithoutPayloadsNeedNoWindows) {
  in_two_processes(
      [](Peer& peer) {
        Link& link = peer.connect({}, {}, 4);
        for (std::uint64_t i = 0; i < 200; ++i) {
          const Message message{.tag = UINT64_MAX - i};
          if ((i % 2 == 0) == peer.listens()) {
            link.send(message);
          } else {
            peer.expect(link, message, {}, 0);
          }
        }
        peer.close();
      },
      true);
}

TEST_P(Conformance, PayloadsOfAnySizeArriveFreshEachRound) {
  in_two_processes([](Peer& peer) {
    for (const bool lands : {false, true}) {
      Duplex duplex(peer, 1'500'004, 300'004, lands);
      for (const std::uint32_t weight : {2, 4})
        duplex.turn_each_way(mixed_messages(1'500'004, 300'004), weight);
    }
    peer.close();
  });
}

TEST_P(Conformance, OnePayloadMayExceedEveryBuffer) {
  in_two_processes([](Peer& peer) {
    constexpr std::uint64_t kBytes = (9 << 20) + 4;
    for (const bool lands : {false, true}) {
      Duplex(peer, kBytes, kBytes, lands).turn(peer.listens() == lands, {{.size = kBytes}}, 2);
    }
    peer.close();
  });
}

TEST_P(Conformance, ASlowReceiverLosesNothing) {
  in_two_processes([](Peer& peer) {
    std::vector<Message> messages;
    for (std::uint64_t i = 0; i < 2100; ++i) messages.push_back({i, i * 100, 100});
    for (const bool lands : {false, true}) {
      Duplex duplex(peer, 210'000, 100, lands);
      if (peer.listens()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
      duplex.turn(!peer.listens(), messages, 2);
    }
    peer.close();
  });
}

TEST_P(Conformance, LandingTouchesNothingElse) {
  in_two_processes([](Peer& peer) {
    const std::vector<Message> middle{{.offset = 4004, .size = 70'000}};
    Duplex duplex(peer, 100'000, 70'000, true);
    duplex.turn_each_way(middle, 2);
    peer.expect_values(duplex.inbox.data(), 0, 4004, kUnwritten);
    peer.expect_values(duplex.inbox.data() + 74'004, 74'004, 25'996, kUnwritten);
    peer.close();
  });
}

TEST_P(Conformance, LinksShareARegionAcrossThreads) {
  in_two_processes([](Peer& peer) {
    constexpr std::uint64_t kBytes = 400'000;
    const Window shared = peer.listens() ? peer.make_window(kBytes, {.outbox = true}, 5) : Window{};
    const auto use = [&](Link& link) {
      peer.attach_thread();
      for (const Message& message : mixed_messages(kBytes, 50'000)) {
        if (peer.listens()) {
          link.send(message);
        } else {
          peer.expect(link, message, {}, 5);
        }
      }
      link.flush();
    };
    std::vector<std::future<void>> threads(3);
    for (auto& thread : threads) {
      thread = std::async(std::launch::async, use, std::ref(peer.connect(shared, {}, 50'000)));
    }
    for (auto& thread : threads) thread.get();
    peer.close();
  });
}

TEST_P(Conformance, APayloadOutsideTheOutboxIsRefused) {
  in_two_processes([](Peer& peer) {
    const Duplex duplex(peer, 4096, 4096, false);
    peer.meet();
    require_throws<transport::Error>(
        [&] { duplex.link.send({.offset = UINT64_MAX - 3, .size = 8}); });
    peer.meet();
  });
}

TEST_P(Conformance, AKilledPeerEndsTheWait) {
  in_two_processes([](Peer& peer) {
    Duplex duplex(peer, 4096, 4096, false);
    duplex.turn_each_way({{.size = 4096}}, 2);
    peer.meet();
    if (peer.listens()) static_cast<void>(std::raise(SIGKILL));
    require_throws<transport::PeerLost>([&] { duplex.link.receive(); });
  });
}

TEST_P(Conformance, AWaitForASilentPeerCanBeCancelled) {
  in_two_processes([](Peer& peer) {
    Link& link = peer.connect({}, {}, 4);
    const std::jthread canceller([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      peer.waiter().cancel();
    });
    require_throws<transport::Cancelled>([&] { link.receive(); });
    peer.meet();
  });
}

}  // namespace
}  // namespace psbench::conformance
