// The rules, on the evidence that `scripts/test causes` and runs on an H100 recorded. Where a test
// changes it, it describes hardware that has not been measured.
#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "psbench/results/analysis/network_rules.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/findings.h"

namespace psbench::results {
namespace {

Case recorded(const std::string& name) {
  return read_document(std::string(PSBENCH_EVIDENCE "/") + name + ".json").cases.at(0);
}

Limit limit_for(const Case& measured) {
  const std::optional<Diagnosis> diagnosis = diagnose(measured);
  return diagnosis ? limit_of(*diagnosis, measured) : Limit{};
}

std::vector<Warning> warnings_for(Case measured) {
  measured.warnings.clear();
  add_warnings(measured, {});
  return measured.warnings;
}

Case with_neighbour(Case measured) {
  for (Repetition& each : measured.repetitions) each.disturbance = {.neighbour_share = 0.45};
  return measured;
}

Case with_stalls(Case measured, double share) {
  for (Repetition& each : measured.repetitions) each.stalled_share = share;
  return measured;
}

Case with_shortest(Case measured, double operation_us) {
  for (Repetition& each : measured.repetitions) each.shortest_operation_us = operation_us;
  return measured;
}

// Both ends wait, and nothing says why.
Case unexplained() {
  Case measured = recorded("wire.shaped");
  Counters& counters = measured.counters.at("a");
  std::erase_if(counters, [](const auto& each) {
    return each.first.starts_with("tcp/") || each.first.starts_with("net/");
  });
  return measured;
}

// --verify last would not help: each task's stamps and checks take a kernel launch either way.
TEST(Diagnosis, DoesNotTakeWaitsForAGpuForVerification) {
  Case measured = recorded("shared_gpu.h100-small");
  ASSERT_GT(measured.roles.at("worker").verifying_share, 0.4);
  measured.roles.at("worker").waiting_share = 0.4;
  measured.tasks.back().in_force["gpu.uuid"] = "another";
  for (const bool shared : {true, false}) {
    measured.shared_gpu = shared;
    EXPECT_EQ(limit_for(measured).cause, "messages");
  }
}

TEST(Diagnosis, NamesEveryRecordedCause) {
  std::set<std::string> causes;
  for (const auto& file : std::filesystem::directory_iterator(PSBENCH_EVIDENCE)) {
    const std::filesystem::path name = file.path().stem();
    const Case measured = recorded(name);
    EXPECT_EQ(limit_for(measured).cause, name.stem()) << name;
    EXPECT_TRUE(find_bypasses(measured).empty()) << name;
    causes.insert(name.stem());
  }
  EXPECT_EQ(causes.size(), 10);
}

TEST(Diagnosis, IsUnknownWithoutEvidence) {
  EXPECT_EQ(limit_for(unexplained()).cause, "unknown");
  Case lossy = recorded("loss.nftables");
  lossy.counters.clear();
  EXPECT_EQ(limit_for(lossy).cause, "unknown");
}

TEST(Diagnosis, CallsAFullLinkTheWireThoughItDrops) {
  const Limit limit = limit_for(recorded("wire.shaped-and-dropping"));
  EXPECT_EQ(limit.cause, "wire");
  EXPECT_GT(limit.evidence.at("lost_share"), 0);
}

// In both runs most operations had a timeout, and the last timeouts had left the RTT raised.
TEST(Diagnosis, TellsTimeoutsFromAQueueByTheShortestOperation) {
  for (const char* name : {"loss.steady-rtt", "loss.unsteady-rtt"}) {
    const Case measured = recorded(name);
    const double rtt_us = measured.counters.at("a").at("tcp/mean_rtt_us");
    const double mean_us = Evidence(measured).mean_operation_us;
    EXPECT_EQ(limit_for(with_shortest(measured, 2 * rtt_us)).cause, "loss") << name;
    EXPECT_NE(limit_for(with_shortest(measured, mean_us / 2)).cause, "loss") << name;
    EXPECT_NE(limit_for(with_shortest(measured, rtt_us / 2)).cause, "loss") << "a shaper's burst";
    Case synchronous = with_shortest(measured, 2 * rtt_us);
    Case collective = synchronous;
    synchronous.params.set("sync", true);
    for (TaskRecord& task : collective.tasks) task.role = "worker";
    for (const Case& in_lockstep : {synchronous, collective})
      EXPECT_NE(limit_for(in_lockstep).cause, "loss") << "a late rank";
  }
  const Case shared = recorded("wire.shaped-and-dropping");
  EXPECT_EQ(limit_for(with_shortest(shared, Evidence(shared).mean_operation_us / 8)).cause, "wire")
      << "one of the eight connections may have had the link to itself";
}

TEST(Diagnosis, DoesNotTakeAQueueForTheCpusForOneOnTheWire) {
  Case measured = recorded("wire.shaped");
  Counters& counters = measured.counters.at("a");
  counters["cpu/runnable_seconds"] = counters["cpu/running_seconds"] = 2 * counters.at("seconds");
  for (TaskRecord& task : measured.tasks) task.in_force["wait"] = "block";
  EXPECT_NE(limit_for(measured).cause, "wire");
}

TEST(Diagnosis, DoesNotCallAFullLinkDisturbed) {
  for (const char* name : {"wire.shaped", "wire.shaped-and-dropping"}) {
    const Case measured = with_neighbour(recorded(name));
    EXPECT_EQ(limit_for(measured).cause, "wire") << name;
    EXPECT_TRUE(warnings_for(measured).empty()) << name;
  }
  Case full_port = with_neighbour(unexplained());
  Counters& counters = full_port.counters.at("a");
  counters["rdma/mlx5_0:1/rx_bytes"] = counters.at("seconds") * 50e6;
  counters["rdma/mlx5_0:1/min_gbit_per_s"] = 0.41;
  EXPECT_FALSE(find_disturbance(full_port));
  counters["rdma/mlx5_0:1/min_gbit_per_s"] = 100;
  EXPECT_TRUE(find_disturbance(full_port));
}

TEST(Diagnosis, BlamesNothingWhileAFullLinkIsInDoubt) {
  for (const char* name : {"wire.shaped", "wire.shaped-and-dropping"}) {
    Case erratic = with_stalls(with_neighbour(recorded(name)), 0);
    Counters& counters = erratic.counters.at("a");
    counters["tcp/mean_rtt_deviation_us"] = counters.at("tcp/mean_rtt_us");
    EXPECT_EQ(limit_for(erratic).cause, "unknown") << name;
    EXPECT_FALSE(find_disturbance(erratic)) << name;
    EXPECT_TRUE(has_warning(warnings_for(erratic), warning::kPartlyDisturbed)) << name;
  }
  Case without_rtt = with_neighbour(unexplained());
  EXPECT_EQ(limit_for(without_rtt).cause, "neighbour") << "within one host there is no link";
  without_rtt.counters.at("a")["payload/bytes_from_other_hosts"] = 36e6;
  EXPECT_EQ(limit_for(without_rtt).cause, "unknown");
}

TEST(Diagnosis, CallsALinkDisturbedIfItLayIdleWhileSomeOperationsStalled) {
  const Case measured = with_neighbour(recorded("wire.shaped"));
  EXPECT_EQ(limit_for(with_stalls(measured, 0.6)).cause, "neighbour");
  EXPECT_EQ(limit_for(with_stalls(measured, 0.3)).cause, "unknown") << "a shaper may make that up";
  EXPECT_EQ(limit_for(with_stalls(measured, 0.1)).cause, "wire");
}

TEST(Diagnosis, BlamesNoNeighbourThatDelayedNoOperation) {
  Case measured = with_neighbour(recorded("messages.small-chunks"));
  measured.params.set("iters", std::uint64_t{1'000'000});
  EXPECT_FALSE(find_disturbance(with_stalls(measured, 0.05)));
  EXPECT_TRUE(find_disturbance(with_stalls(measured, 0.5)));
  measured.params.set("iters", std::uint64_t{1});
  EXPECT_TRUE(find_disturbance(with_stalls(measured, 0.05))) << "all long operations are delayed";
}

TEST(Diagnosis, DoesNotTakeTheDelayedAcksOfASmallSendBufferForAQueue) {
  Case measured = recorded("wire.shaped");
  Counters& counters = measured.counters.at("a");
  counters["tcp/mean_send_buffer_bytes"] = 8192;
  EXPECT_EQ(limit_for(measured).cause, "wire") << "a slow link queues even a small buffer's data";
  Case spiky = measured;
  spiky.counters.at("a")["tcp/mean_rtt_deviation_us"] = counters.at("tcp/mean_rtt_us");
  EXPECT_EQ(limit_for(spiky).cause, "window");
  counters["tcp/segment_seconds"] = 1.8 * counters.at("tcp/busy_seconds");
  EXPECT_EQ(limit_for(measured).cause, "window");
}

TEST(Diagnosis, FindsOneHostsQueueAmongManyHosts) {
  Case measured = recorded("wire.shaped");
  Counters unqueued = measured.counters.at("a");
  unqueued["tcp/mean_rtt_us"] = unqueued.at("tcp/min_rtt_us");
  unqueued["tcp/mean_rtt_deviation_us"] = 5000;
  for (int host = 0; host < 30; ++host) measured.counters[std::to_string(host)] = unqueued;
  EXPECT_EQ(limit_for(measured).cause, "wire");
}

TEST(Diagnosis, DoesNotBlameMessagesWhileBothEndsWait) {
  Case measured = recorded("messages.small-chunks-on-shm");
  for (auto& [role, cost] : measured.roles) cost = {.moving_share = 0.05, .waiting_share = 0.95};
  EXPECT_EQ(limit_for(measured).cause, "unknown");
}

TEST(Diagnosis, NamesVerificationWhereItIsTheLargestPartOfTheWork) {
  Case measured = recorded("copy.loopback");
  measured.verification = verification::kAll;
  measured.roles["worker"] = {.moving_share = 0.3, .waiting_share = 0.7};
  measured.roles["ps"] = {.moving_share = 0.3, .adding_share = 0.2, .verifying_share = 0.5};
  EXPECT_EQ(limit_for(measured).cause, "verification");
  EXPECT_TRUE(limit_for(measured).sentence.starts_with(
      "Limited by verification: the servers spend 50% of their time rewriting and checking the "
      "test data, 30% moving it and 20% adding. Try --verify last"));
  measured.roles["ps"] = {.moving_share = 0.6, .adding_share = 0.2, .verifying_share = 0.2};
  EXPECT_EQ(limit_for(measured).cause, "copy");
  EXPECT_NE(limit_for(measured).sentence.find("20% verifying"), std::string::npos);
  measured.roles["ps"] = {.moving_share = 0.3, .waiting_share = 0.7};
  measured.roles["worker"] = {.moving_share = 0.1, .verifying_share = 0.9};
  EXPECT_EQ(limit_for(measured).cause, "verification") << "the sender rewrites its data";
  measured.verification = verification::kLast;
  EXPECT_NE(limit_for(measured).cause, "verification") << "there is no lighter check to advise";

  Case waiting = recorded("wire.shaped");
  waiting.verification = verification::kAll;
  for (auto& [role, cost] : waiting.roles) cost = {.verifying_share = 0.1, .waiting_share = 0.9};
  EXPECT_EQ(limit_for(waiting).cause, "wire");
}

TEST(Diagnosis, LetsOneDisturbedLaunchWarnButNotDecide) {
  Case measured = recorded("add.shared-memory");
  for (Repetition& each : measured.repetitions) each.disturbance.reset();
  measured.repetitions[0].disturbance = {.neighbour_share = 0.9};
  EXPECT_EQ(limit_for(measured).cause, "add");
  EXPECT_EQ(warnings_for(measured).at(0).kind, warning::kPartlyDisturbed);
  measured.repetitions[1].disturbance = measured.repetitions[0].disturbance;
  EXPECT_EQ(limit_for(measured).cause, "neighbour");
  measured.emulated = "its device is a kernel thread";
  EXPECT_EQ(limit_for(measured).cause, "add");
}

TEST(Diagnosis, ShowsNoCeilingThatWasBeaten) {
  Case measured = recorded("copy.loopback");
  const double rate = measured.mb_per_s.value_or(Estimate{}).median;
  measured.ceilings = {.add_mb_per_s = {4 * rate}, .assign_mb_per_s = {0.8 * rate}};
  EXPECT_EQ(limit_for(measured).share, 0.25);
  measured.ceilings.add_mb_per_s = {0.9 * rate};
  EXPECT_FALSE(limit_for(measured).ceiling);
}

TEST(Diagnosis, ReadsARealNicsCounters) {
  const auto cause_with = [](Counters more, double gbit = 0) {
    Case measured = unexplained();
    Counters& counters = measured.counters.at("a");
    more["rdma/mlx5_0:1/rx_bytes"] = counters.at("seconds") * 50e6;
    if (gbit > 0) more["rdma/mlx5_0:1/min_gbit_per_s"] = gbit;
    counters.merge(more);
    return limit_for(measured).cause;
  };
  EXPECT_EQ(cause_with({}, 0.42), "wire");
  EXPECT_EQ(cause_with({}, 100), "unknown");
  EXPECT_EQ(cause_with({}, 0.1), "unknown") << "a rate that was beaten is made up";
  EXPECT_EQ(cause_with({{"rdma/mlx5_0:1/packet_seq_err", 500}}, 100), "loss");
  EXPECT_EQ(cause_with({{"rdma/mlx5_0:1/packet_seq_err", 500}}, 0.42), "wire");
  EXPECT_EQ(cause_with({{"rdma/mlx5_0:1/packet_seq_err", 2}}), "unknown");
  for (const char* name : {"rx_prio3_pause", "link_xoff_rx", "bw_out_allowance_exceeded"})
    EXPECT_EQ(cause_with({{std::string("net/eth0/") + name, 5000}}), "wire") << name;
  for (const char* name : {"tx_prio3_pause", "rx_prio3_pause_duration", "rx_packets"})
    EXPECT_EQ(cause_with({{std::string("net/eth0/") + name, 5000}}), "unknown") << name;
}

TEST(Diagnosis, BlamesTheWindowOnALongPath) {
  Case measured = recorded("wire.shaped");
  Counters& counters = measured.counters.at("a");
  counters["tcp/min_rtt_us"] = counters["tcp/mean_rtt_us"] = 5000;
  EXPECT_EQ(limit_for(measured).cause, "unknown");
  Case one_at_a_time = measured;
  one_at_a_time.latency_us = {.p50 = 5500};
  EXPECT_NE(limit_for(one_at_a_time).sentence.find("--in-flight"), std::string::npos);
  counters["tcp/receive_window_limited_seconds"] = 0.9 * counters["tcp/busy_seconds"];
  EXPECT_NE(limit_for(measured).sentence.find("tcp_rmem"), std::string::npos);
}

TEST(Diagnosis, CallsOutAPortThatTheDataDidNotCross) {
  Case measured = unexplained();
  Counters& counters = measured.counters.at("a");
  counters["rdma/rxe0:1/rcvd_pkts"] = 0;
  EXPECT_TRUE(find_bypasses(measured).empty()) << "it counts no bytes";
  counters["rdma/mlx5_0:1/rx_bytes"] = 4000;
  EXPECT_TRUE(
      warnings_for(measured).at(0).sentence.starts_with("THE DATA DID NOT CROSS mlx5_0:1 on a"));
  counters["rdma/mlx5_0:1/rx_bytes"] = counters.at("payload/bytes_from_this_host");
  EXPECT_TRUE(find_bypasses(measured).empty());
}

// Its payload came from another host, and it has these counters besides.
Case across_hosts_with(Counters more) {
  Case measured = unexplained();
  more["payload/bytes_from_other_hosts"] = 1e9;
  for (const auto& [key, value] : more) measured.counters.at("a")[key] = value;
  measured.counters["b"] = {};
  return measured;
}

TEST(Diagnosis, GivesNoVerdictOnAPortWithoutAByteCounter) {
  Counters counters{{"seconds", 100}, {"net/hsn0/rx_bytes", 4000}};
  EXPECT_EQ(find_bypasses(across_hosts_with(counters)).size(), 1);
  counters["rdma/cxi0/min_lag_seconds"] = 0;
  EXPECT_TRUE(find_bypasses(across_hosts_with(counters)).empty());
  counters["rdma/cxi1/rx_bytes"] = 0;
  EXPECT_TRUE(find_bypasses(across_hosts_with(counters)).empty()) << "cxi0 may have carried it all";
}

TEST(Diagnosis, TrustsALaggingCounterOnlyAfterLongLaunches) {
  const auto is_bypassed = [](double lag_seconds, double launch_seconds) {
    Case measured = across_hosts_with({{"rdma/bnxt_re0:1/rx_bytes", 0},
                                       {"rdma/bnxt_re0:1/min_gbit_per_s", 400},
                                       {"rdma/bnxt_re0:1/min_lag_seconds", lag_seconds}});
    measured.counters.at("a")["seconds"] =
        launch_seconds * static_cast<double>(measured.repetitions.size());
    return !find_bypasses(measured).empty();
  };
  EXPECT_FALSE(is_bypassed(1, 2));
  EXPECT_TRUE(is_bypassed(1, 5));
  EXPECT_FALSE(is_bypassed(0.01, 0.02));
  EXPECT_TRUE(is_bypassed(0.01, 0.5));
}

TEST(Diagnosis, FindsCongestionOnInfiniBandByTheWaitForCredits) {
  const auto limit_if_waiting = [](double share) {
    Case measured = unexplained();
    Counters& counters = measured.counters.at("a");
    counters["rdma/mlx5_0:1/min_gbit_per_s"] = 100;
    counters["rdma/mlx5_0:1/port_xmit_wait"] = share * counters.at("seconds") * 100e9 / 64;
    return limit_for(measured);
  };
  EXPECT_EQ(limit_if_waiting(0.001).cause, "unknown") << "every port waits a little";
  EXPECT_EQ(limit_if_waiting(0.5).cause, "wire");
  EXPECT_NE(limit_if_waiting(0.5).sentence.find("port_xmit_wait"), std::string::npos);
}

TEST(Diagnosis, FindsABadCableByItsErrorCounters) {
  for (const char* name :
       {"symbol_error", "port_rcv_errors", "link_error_recovery", "link_downed"}) {
    const Case measured = across_hosts_with({{std::string("rdma/mlx5_0:1/") + name, 40}});
    const Limit limit = limit_for(measured);
    EXPECT_EQ(limit.cause, "loss") << name;
    EXPECT_NE(limit.sentence.find(name), std::string::npos) << limit.sentence;
    EXPECT_TRUE(has_warning(warnings_for(measured), warning::kLinkErrors)) << name;
  }
  EXPECT_FALSE(find_link_errors(across_hosts_with({{"rdma/mlx5_0:1/symbol_error", 1}})));
  EXPECT_TRUE(find_link_errors(across_hosts_with({{"rdma/mlx5_0:1/link_downed", 1}})));
}

}  // namespace
}  // namespace psbench::results
