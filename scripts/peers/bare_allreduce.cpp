// bare_allreduce memory|sockets: prints the algbw of a ring all-reduce of 128 MiB between two
// threads, with no library and no check until the end.
#include <array>
#include <atomic>
#include <barrier>
#include <thread>

#include "bare_add.h"
#include "bare_tcp.h"

namespace {

constexpr std::size_t kWords = 32 << 20;
constexpr std::size_t kSegmentWords = 256 << 10;
constexpr std::size_t kStagingWords = 64 << 10;
constexpr std::size_t kSlices = kWords / kSegmentWords / 2;
constexpr int kOperations = 4;

struct alignas(128) Rank {
  int number = 0;
  Words input = huge_vector(kWords);
  Words result = huge_vector(kWords);
  Words staging = huge_vector(kStagingWords);
  Connection inputs;  // This rank sends on these two.
  Connection sums;
  alignas(128) std::atomic<std::size_t> slices_added = 0;

  // Returns the segment of a slice whose sum this rank computes.
  [[nodiscard]] Words segment(Words vector, std::size_t slice) const {
    return vector.subspan((2 * slice + number) * kSegmentWords, kSegmentWords);
  }
};

void over_shared_memory(Rank& own, const Rank& peer) {
  for (std::size_t slice = 0; slice < kSlices; ++slice) {
    add(own.segment(own.result, slice), own.segment(own.input, slice),
        own.segment(peer.input, slice));
    for (const std::size_t added = ++own.slices_added; peer.slices_added < added;) continue;
    stream(peer.segment(own.result, slice), peer.segment(peer.result, slice));
  }
}

void add_received(const Connection& connection, Words sum, Words augend, Words staging) {
  for (std::size_t at = 0; at < sum.size(); at += staging.size()) {
    connection.receive(staging);
    add(sum.subspan(at, staging.size()), augend.subspan(at), staging);
  }
}

// Each of a slice's three steps comes one turn after the last, so that its data has arrived. The
// sockets must buffer 2 MiB, as those on loopback do by default.
void over_tcp(Rank& own, const Rank& peer) {
  for (std::size_t turn = 0; turn < kSlices + 2; ++turn) {
    if (turn < kSlices) own.inputs.send(peer.segment(own.input, turn));
    if (turn >= 1 && turn - 1 < kSlices) {
      const Words sum = own.segment(own.result, turn - 1);
      add_received(peer.inputs, sum, own.segment(own.input, turn - 1), own.staging);
      own.sums.send(sum);
    }
    if (turn >= 2) peer.sums.receive(peer.segment(own.result, turn - 2));
  }
}

}  // namespace

int main(int argc, char** argv) {
  insist(argc == 2, "usage: bare_allreduce memory|sockets");
  const auto all_reduce = argv[1] == std::string_view("sockets") ? over_tcp : over_shared_memory;
  std::array<Rank, 2> ranks{{{0}, {1}}};
  for (const Rank& rank : ranks) {
    for (std::size_t at = 0; at < kWords; ++at) rank.input[at] = (rank.number + 1) * (at + 1);
  }
  std::barrier both(2);
  const auto take_part = [&](int number) {
    pin_to_nth_allowed_cpu(number);
    all_reduce(ranks[number], ranks[1 - number]);
    both.arrive_and_wait();
    std::ranges::fill(ranks[number].result, 0);  // The check must not pass on the warm-up's result.
    both.arrive_and_wait();
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0; done < kOperations; ++done) all_reduce(ranks[number], ranks[1 - number]);
    both.arrive_and_wait();
    if (number == 0) print_rate(4.0 * kWords * kOperations, start);
    for (std::size_t at = 0; at < kWords; ++at)
      insist(ranks[number].result[at] == 3 * (at + 1), "the sum is right");
  };
  const std::jthread first(take_part, 0);
  const std::jthread second(take_part, 1);
}
