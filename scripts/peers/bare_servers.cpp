// bare_servers tcp|cma STREAMS: prints the MB/s of pushing 128 MiB with the add, on two cores, with
// no library and no check until the end. Each stream is received by a process of its own, on its
// sender's core. With cma it reads the sender's memory, as UCX does within a host, and the socket
// carries only signals.
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <barrier>
#include <string>
#include <thread>
#include <vector>

#include "bare_add.h"
#include "bare_tcp.h"

namespace {

constexpr std::size_t kWords = 32 << 20;
constexpr std::uint32_t kWarmUps = 2;
constexpr std::uint32_t kOperations = 10;

struct Stream {
  Connection connection;
  Words source;
};

void read_from_parent(Words to, Words from) {
  const iovec local{to.data(), to.size_bytes()};
  const iovec remote{from.data(), to.size_bytes()};
  insist(process_vm_readv(getppid(), &local, 1, &remote, 1, 0) == std::ssize(to) * 4,
         "process_vm_readv");
}

void serve(const Stream& stream, bool by_cma) {
  const Words sum = huge_vector(stream.source.size());
  const Words staging = huge_vector(by_cma ? 128 << 10 : 64 << 10);
  for (std::uint32_t done = 0; done < kWarmUps + kOperations; ++done) {
    if (by_cma) stream.connection.receive(staging.first(1));
    for (std::size_t at = 0; at < sum.size(); at += staging.size()) {
      if (by_cma) {
        read_from_parent(staging, stream.source.subspan(at));
      } else {
        stream.connection.receive(staging);
      }
      add(sum.subspan(at, staging.size()), sum.subspan(at), staging);
    }
    stream.connection.acknowledge();
  }
  stream.connection.receive(staging.first(1));  // The check must wait until all have been timed.
  insist(std::ranges::count(sum, kWarmUps + kOperations) == std::ssize(sum), "the sum is right");
}

// Sending each stream whole is faster than interleaving their chunks, which psbench must do to keep
// several hosts busy.
void push(std::span<const Stream> streams, bool by_cma, std::uint32_t operations) {
  for (std::uint32_t done = 0; done < operations; ++done) {
    for (const Stream& each : streams)
      each.connection.send(by_cma ? each.source.first(1) : each.source);
    for (const Stream& each : streams) each.connection.await_acknowledgement();
  }
}

}  // namespace

int main(int argc, char** argv) {
  insist(argc == 3, "usage: bare_servers tcp|cma STREAMS");
  const bool by_cma = argv[1] == std::string_view("cma");
  std::vector<Stream> streams(std::stoul(argv[2]));
  const std::size_t half = streams.size() / 2;
  const Words source = huge_vector<std::uint32_t>(kWords, 1);
  // Pages that children shared would be copied when they are pinned, and no longer be huge.
  madvise(source.data(), source.size_bytes(), MADV_DONTFORK);
  prctl(PR_SET_PTRACER, getpid());
  for (std::size_t index = 0; index < streams.size(); ++index) {
    streams[index].source =
        source.subspan(index * kWords / streams.size(), kWords / streams.size());
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pin_to_nth_allowed_cpu(index < half ? 0 : 1);
    serve(streams[index], by_cma);
    std::_Exit(0);
  }

  std::barrier both(2);
  const auto send_half = [&](int core) {
    pin_to_nth_allowed_cpu(core);
    const auto own = std::span(streams).subspan(core * half, half);
    push(own, by_cma, kWarmUps);
    both.arrive_and_wait();
    const auto start = std::chrono::steady_clock::now();
    push(own, by_cma, kOperations);
    both.arrive_and_wait();
    if (core == 0) print_rate(4.0 * kWords * kOperations, start);
  };
  std::thread second(send_half, 1);
  send_half(0);
  second.join();
  for (const Stream& each : streams) each.connection.send(source.first(1));
  for (int status = 0; wait(&status) > 0;) insist(status == 0, "a server ended well");
}
