#pragma once

#include <vector>

#include "psbench/bench/study/check/pair_launcher.h"

namespace psbench::bench {

/// How long each kind of traffic is timed.
struct TrafficTimes {
  double bulk_seconds = 0.3;

  [[nodiscard]] double seconds_of(Traffic traffic) const;
  /// The number of packets that a pair must send without loss to pass. A shorter time lowers it.
  [[nodiscard]] std::uint64_t packets_for_a_pass() const;
};

/// A rail of real hosts. It fits each pair's traffic to the pair's rate.
class LiveFabric final : public Fabric {
 public:
  /// `fleet`, `check` and `rail` must outlive this object. It chooses `rail.vector_bytes` if that
  /// is 0.
  LiveFabric(Fleet& fleet, const CaseSpec& spec, TrafficTimes times, RailHosts hosts,
             results::Check& check, results::Rail& rail);

  std::vector<results::PairFigures> measure(const Pairing& pairs, Traffic traffic) override;
  [[nodiscard]] bool has(std::uint32_t host) const override;
  std::map<std::uint32_t, HostEvents> poll_hosts() override;
  std::optional<PathMtu> find_path_mtu(Pair pair) override;

 private:
  using Figures = std::vector<results::PairFigures>;

  template <class Measure>
  static void measure_working_pairs(const Pairing& pairs, Figures& all, Measure measure);
  Figures learn_the_rate(const Pairing& pairs, bool patient);
  Figures measure_rates(const Pairing& pairs, bool patient);
  Figures send_lone_packets(const Pairing& pairs, std::uint64_t packet_bytes, bool patient);
  [[nodiscard]] std::uint64_t whole_vector() const;
  [[nodiscard]] std::uint64_t small_vector() const;
  [[nodiscard]] std::optional<std::uint64_t> vector_to_try_next(const results::PairFigures& figures,
                                                                std::uint64_t bytes) const;
  void note_rate(Pair pair, double mb_per_s);
  [[nodiscard]] bool is_far_behind(double mb_per_s) const;
  [[nodiscard]] double overtime_for(std::uint64_t bytes) const;
  [[nodiscard]] std::optional<std::uint64_t> interface_mtu_of(const Pairing& pairs) const;

  Fleet& fleet_;
  TrafficTimes times_;
  RailHosts hosts_;
  results::Rail& rail_;
  bool chooses_size_;
  PairLauncher launcher_;
  double fastest_ = 0;  // The three rates are in MB/s, and 0 until they are known.
  std::vector<double> best_egress_;
  std::vector<double> best_ingress_;
};

}  // namespace psbench::bench
