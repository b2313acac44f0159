// What every transport promises of the optional operations, whether it keeps their defaults or not.
#include "duplex.h"
#include "psbench/transport/registry.h"

namespace psbench::conformance {
namespace {

using transport::Link;
using transport::Message;
using transport::Window;

// Stretches of equal neighbours, each of which ends at a gap, at a new size or at a new tag.
std::vector<Message> stretches(std::uint64_t bytes) {
  std::vector<Message> messages;
  Message next{.size = 4};
  for (std::uint64_t stretch = 0; messages.size() < 300; ++stretch) {
    for (std::uint64_t i = 0; i < 1 + stretch * stretch; ++i, next.offset += next.size)
      messages.push_back(next);
    if (stretch % 3 == 0) next.offset += next.size;
    if (stretch % 3 == 1) next.size += 20;
    if (stretch % 3 == 2) ++next.tag;
  }
  require(next.offset <= bytes, "the messages fit the window");
  return messages;
}

TEST_P(Conformance, BatchesArriveAsTheirMessages) {
  in_two_processes([](Peer& peer) {
    for (const bool lands : {false, true}) {
      Duplex duplex(peer, 30'000, 100, lands);
      for (const std::uint32_t batch : {1, 50}) {
        duplex.batch = batch;
        duplex.turn(peer.listens() == lands, stretches(30'000), 2 + batch);
      }
    }
    peer.close();
  });
}

TEST_P(Conformance, FlushLetsTheSenderLookAway) {
  in_two_processes([](Peer& peer) {
    const Message message{.tag = 1, .size = 1 << 20};
    Duplex duplex(peer, message.size, message.size, false);
    if (peer.listens()) {
      duplex.link.send(message);
      duplex.link.flush();
    } else {
      peer.expect(duplex.link, message, {}, 1);
      duplex.link.flush();
    }
    peer.meet();
    peer.close();
  });
}

// Long and short runs of small and large messages. The second continues the first.
std::vector<transport::Run> mixed_runs() {
  std::vector<transport::Run> runs;
  std::uint64_t offset = 0;
  for (const auto& [size, count] :
       {std::pair{64, 700}, {64, 1}, {4, 3}, {4100, 37}, {100, 2}, {12'000, 9}}) {
    runs.push_back({{runs.size() / 2, offset, static_cast<std::uint64_t>(size)},
                    static_cast<std::uint64_t>(count)});
    offset += runs.back().bytes();
  }
  return runs;
}

void send_runs(Duplex& duplex, std::span<const transport::Run> runs) {
  for (const transport::Run& run : runs)
    duplex.link.send_run(run, &run != &runs.back(), duplex.peer.waiter());
}

// The sender has new contents in each turn, and waits for the receiver's reply.
void turn_of_runs(Duplex& duplex, bool sends, std::span<const transport::Run> runs,
                  std::uint64_t most, std::uint32_t weight) {
  if (sends) {
    duplex.peer.fill(duplex.outbox, weight);
    send_runs(duplex, runs);
    return duplex.peer.expect(duplex.link, {.tag = weight}, {}, 0);
  }
  for (const transport::Run& run : runs)
    duplex.peer.expect_run(duplex.link, run, most, duplex.inbox, weight);
  duplex.link.send({.tag = weight});
  duplex.link.flush();
}

TEST_P(Conformance, RunsArriveInOrderInStretchesOfAnyLength) {
  in_two_processes([](Peer& peer) {
    for (const bool lands : {false, true}) {
      Duplex duplex(peer, 310'000, 12'000, lands);
      std::uint32_t weight = 2;
      for (const std::uint64_t most : {1, 7, 1000})
        turn_of_runs(duplex, peer.listens() == lands, mixed_runs(), most, ++weight);
    }
    peer.close();
  });
}

TEST_P(Conformance, ARunsMessagesMayExceedASlot) {
  in_two_processes([](Peer& peer) {
    constexpr std::uint64_t kSize = (1 << 20) + 4;
    const std::vector<transport::Run> runs{{{.size = 70'000}, 5}, {{1, 350'000, kSize}, 2}};
    for (const bool lands : {false, true}) {
      Duplex duplex(peer, 350'000 + 2 * kSize, kSize, lands);
      turn_of_runs(duplex, peer.listens() == lands, runs, 3, 2);
    }
    peer.close();
  });
}

TEST_P(Conformance, MessagesAndBatchesCanBeReceivedAsRuns) {
  in_two_processes([](Peer& peer) {
    const std::vector<Message> messages = stretches(30'000);
    for (const bool lands : {false, true}) {
      Duplex duplex(peer, 30'000, 100, lands);
      duplex.batch = lands ? 50 : 0;
      if (peer.listens()) duplex.send(messages);
      for (std::span rest = messages; !peer.listens() && !rest.empty();) {
        const transport::Run run = transport::leading_run(rest);
        peer.expect_run(duplex.link, run, run.count, duplex.inbox, 1);
        rest = rest.subspan(run.count);
      }
      duplex.link.flush();
    }
    peer.close();
  });
}

TEST_P(Conformance, ARunOutsideTheOutboxIsRefused) {
  in_two_processes([](Peer& peer) {
    Duplex duplex(peer, 4096, 4096, false);
    peer.meet();
    // The first message would be in bounds, and so may be sent.
    require_throws<transport::Error>(
        [&] { duplex.link.send_run({{.offset = 4032, .size = 64}, 2}, false, peer.waiter()); });
    peer.meet();
  });
}

TEST_P(Conformance, PayloadsLandAtTheirDestinations) {
  in_two_processes([](Peer& peer) {
    // A transport without the trait is never given a displacement.
    const std::int64_t far =
        transport::find_traits(GetParam().transport).lands_at_destination ? 200'000 : 0;
    const Window outbox = peer.make_window(150'000, {.outbox = true}, 1);
    const Window inbox = peer.make_window(400'000, {.inbox = true}, kUnwritten);
    Link& link = peer.connect(outbox, inbox, 70'000);
    const transport::Run run{{1, 0, 64, far}, 300};
    const std::vector<Message> batch{
        {2, 20'000, 8, far}, {2, 30'000, 8, far}, {2, 40'000, 8, -far / 10}};
    const Message large{3, 80'000, 70'000, far};
    if (peer.listens()) {
      link.send_run(run, true, peer.waiter());
      link.send_batch(batch, false);
      link.send(large);
    } else {
      peer.expect_run(link, run, run.count, inbox, 1);
      for (const Message& message : batch) peer.expect(link, message, inbox, 1);
      peer.expect(link, large, inbox, 1);
      const std::uint64_t untouched = far > 0 ? 20'000 : 0;
      peer.expect_values(inbox.data(), 0, untouched, kUnwritten);
      peer.expect_values(inbox.data() + 350'000, 350'000, 50'000, kUnwritten);
    }
    peer.close();
  });
}

TEST_P(Conformance, AOneSidedRunIsAnnouncedOnce) {
  in_two_processes([](Peer& peer) {
    const transport::Run run{{.size = 200}, 1500};  // It is longer than any send window.
    Duplex duplex(peer, run.bytes(), 200, true);
    const bool one_sided = duplex.link.writes_one_sided();
    require(one_sided || GetParam().writes == Writes::Unknown, "it says that it writes one-sided");
    if (peer.listens()) {
      duplex.link.send_run(run, false, peer.waiter());
    } else if (one_sided) {
      require(duplex.link.receive_run(run.count) == run, "the whole run arrives at once");
      peer.expect_values(duplex.inbox.data(), 0, run.bytes(), 1);
    } else {
      peer.expect_run(duplex.link, run, run.count, duplex.inbox, 1);
    }
    duplex.link.flush();
    if (GetParam().writes != Writes::ToAnIdleTarget) return peer.close();

    // The target makes no call until the sender has handed over the whole run.
    peer.meet();
    peer.fill(duplex.outbox, 2);
    if (peer.listens()) duplex.link.send_run(run, false, peer.waiter());
    peer.meet();
    if (!peer.listens()) {
      peer.expect_values(duplex.inbox.data(), 0, 200 * run.first.size, 2);
      peer.expect_run(duplex.link, run, run.count, duplex.inbox, 2);
    }
    peer.close();
  });
}

TEST_P(Conformance, ProgressDeliversWhatWasSentWhileTheCallerWaitsElsewhere) {
  in_two_processes([](Peer& peer) {
    const transport::Run run{{.size = 256 << 10}, 4};
    Duplex duplex(peer, run.bytes(), run.first.size, true);
    if (peer.listens()) {
      duplex.link.send_run(run, false, peer.waiter());
      if (transport::find_traits(GetParam().transport).cooperative) {
        duplex.link.progress_until([&] { return peer.is_waiting_to_meet(); });
      } else {
        duplex.link.flush();
      }
    } else {
      peer.expect_run(duplex.link, run, run.count, duplex.inbox, 1);
      if (!transport::find_traits(GetParam().transport).cooperative) duplex.link.flush();
    }
    peer.meet();
    peer.close();
  });
}

TEST_P(Conformance, CountersHaveAPrefixAndNeverFall) {
  in_two_processes([](Peer& peer) {
    Duplex duplex(peer, 310'000, 12'000, false);
    const std::map<std::string, double> before = duplex.link.counters();
    turn_of_runs(duplex, peer.listens(), mixed_runs(), 1000, 2);
    const std::map<std::string, double> after = duplex.link.counters();
    for (const auto& [key, value] : before)
      require(key.find("/min_") != std::string::npos || after.at(key) >= value,
              key + " never falls");
    for (const auto& [key, value] : after)
      require(key.find('/') != std::string::npos && value >= 0, key + " is a total with a prefix");
    peer.close();
  });
}

}  // namespace
}  // namespace psbench::conformance
