#include "psbench/bench/machine/tcp_traffic.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstddef>
#include <filesystem>

#include "psbench/base/units.h"
#include "psbench/transport/error.h"
#include "psbench/transport/net/socket.h"

namespace psbench::bench {
namespace {

// An older kernel fills in less of the struct, and `length` says how much.
template <class Visit>
void for_each_connection(Visit visit) {
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unreadable)) {
    const auto fd = static_cast<int>(parse_count(entry.path().filename().string()).value_or(0));
    tcp_info info{};
    socklen_t length = sizeof info;
    if (::getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0) visit(fd, info, length);
  }
}

results::Counters counters_in(const tcp_info& info, std::size_t length) {
  results::Counters counters;
  const auto add = [&](const char* key, const auto& member, double unit = 1) {
    const auto* end = reinterpret_cast<const char*>(&member + 1);
    if (end <= reinterpret_cast<const char*>(&info) + length)
      counters[key] = static_cast<double>(member) * unit;
  };
  add("tcp/bytes_sent", info.tcpi_bytes_acked);
  add("tcp/bytes_received", info.tcpi_bytes_received);
  add("tcp/bytes_transmitted", info.tcpi_bytes_sent);
  add("tcp/bytes_retransmitted", info.tcpi_bytes_retrans);
  add("tcp/segments_sent", info.tcpi_data_segs_out);
  add("tcp/segments_retransmitted", info.tcpi_total_retrans);
  add("tcp/segments_duplicated", info.tcpi_dsack_dups);
  add("tcp/busy_seconds", info.tcpi_busy_time, 1e-6);
  add("tcp/receive_window_limited_seconds", info.tcpi_rwnd_limited, 1e-6);
  add("tcp/send_buffer_limited_seconds", info.tcpi_sndbuf_limited, 1e-6);
  add("tcp/min_rtt_us", info.tcpi_min_rtt);
  add("tcp/mean_base_rtt_us", info.tcpi_min_rtt);
  add("tcp/mean_rtt_us", info.tcpi_rtt);
  add("tcp/mean_rtt_deviation_us", info.tcpi_rttvar);
  add("tcp/mean_congestion_window_bytes", info.tcpi_snd_cwnd, info.tcpi_snd_mss);
  return counters;
}

int buffer_bytes(int fd, int option) {
  int bytes = 0;
  socklen_t length = sizeof bytes;
  transport::check_errno(::getsockopt(fd, SOL_SOCKET, option, &bytes, &length), "getsockopt");
  return bytes;
}

}  // namespace

std::uint64_t tcp_bytes_delivered() {
  std::uint64_t bytes = 0;
  for_each_connection([&](int, const tcp_info& info, std::size_t) {
    bytes += info.tcpi_bytes_acked + info.tcpi_bytes_received;
  });
  return bytes;
}

TcpSample sample_tcp() {
  TcpSample sample;
  for_each_connection([&](int fd, const tcp_info& info, std::size_t length) {
    results::Counters& counters = sample[fd] = counters_in(info, length);
    counters["tcp/mean_send_buffer_bytes"] = buffer_bytes(fd, SO_SNDBUF);
    counters["tcp/min_receive_buffer_bytes"] = buffer_bytes(fd, SO_RCVBUF);
  });
  return sample;
}

results::Counters tcp_counted_between(const TcpSample& before, const TcpSample& after) {
  results::Counters total;
  for (const auto& [fd, counters] : after) {
    if (!before.contains(fd)) continue;
    results::Counters counted = results::counted_between(before.at(fd), counters);
    const double segments = results::counter_or_zero(counted, "tcp/segments_sent");
    const bool sent = segments > 0;
    // Little's law holds for each connection, but not for the means of connections that differ.
    if (const auto rtt_us = results::find_counter(counted, "tcp/mean_rtt_us"))
      counted["tcp/segment_seconds"] = segments * *rtt_us / 1e6;
    // An end that only receives has no recent RTT sample.
    if (!sent) std::erase_if(counted, [](const auto& each) { return each.first.ends_with("_us"); });
    if (sent || results::find_counter(counted, "tcp/bytes_received") > 0)
      results::accumulate(total, counted);
  }
  return total;
}

std::vector<TcpConnection> tcp_connections_between(const TcpSample& before,
                                                   const TcpSample& after) {
  std::vector<TcpConnection> connections;
  for (const auto& [fd, counters] : after) {
    transport::net::Address local;
    transport::net::Address peer;
    if (!before.contains(fd) || ::getsockname(fd, local.get(), &local.length) != 0 ||
        ::getpeername(fd, peer.get(), &peer.length) != 0)
      continue;
    results::Counters counted = results::counted_between(before.at(fd), counters);
    connections.push_back(
        {local.text(), peer.text(),
         counted["tcp/busy_seconds"] - counted["tcp/receive_window_limited_seconds"]});
  }
  return connections;
}

}  // namespace psbench::bench
