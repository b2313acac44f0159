#include "psbench/bench/study/check/live_fabric.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "psbench/bench/machine/device_choice.h"
#include "psbench/bench/study/check/pair_figures.h"
#include "psbench/bench/study/make_job.h"
#include "psbench/bench/study/placement_plan.h"
#include "psbench/bench/study/repetition.h"

namespace psbench::bench {
namespace {

using results::PairFigures;

// Enough that the link never waits for an acknowledgement, even one that queues behind data.
constexpr std::uint32_t kOperationsInFlight = 4;
constexpr double kSecondsForAnOperation = 0.025;
constexpr std::uint64_t kSmallestVector = 64 << 10;
constexpr std::uint64_t kFirstVector = 256 << 10;
constexpr std::uint64_t kLargestVector = 64 << 20;
constexpr std::uint64_t kTrickleBytes = 4096;
constexpr int kMostPauses = 5;

}  // namespace

double TrafficTimes::seconds_of(Traffic traffic) const {
  if (traffic == Traffic::Pings) return bulk_seconds / 6;
  return traffic == Traffic::Bulk ? bulk_seconds : 3 * bulk_seconds;
}

LiveFabric::LiveFabric(Coordinator& coordinator, CaseSpec spec, TrafficTimes times,
                       std::vector<std::optional<std::size_t>> agent_of_host,
                       std::vector<protocol::Probed> probe_by_agent, results::Check& check,
                       results::Rail& rail)
    : coordinator_(coordinator),
      spec_(std::move(spec)),
      times_(times),
      agent_of_host_(std::move(agent_of_host)),
      probe_by_agent_(std::move(probe_by_agent)),
      check_(check),
      rail_(rail) {
  // The same for all pairs, so that they compare: what the best port needs.
  for (const auto& agent : agent_of_host_) {
    if (!agent) continue;
    const HostDevices& devices = probe_by_agent_[*agent].devices;
    const HostDevice nic =
        devices.nics.empty() ? devices.interface.value_or(HostDevice{}) : devices.nics.front();
    const std::uint32_t cores = cores_beside(nic, coordinator.agent_infos()[*agent].host);
    port_streams_ = std::max(port_streams_, streams_to_fill(nic, 1, cores));
  }
}

bool LiveFabric::has(std::uint32_t host) const {
  return agent_of_host_[host] && !coordinator_.loss_of(agent_of(host));
}

std::vector<PairFigures> LiveFabric::measure(const Pairing& pairs, Traffic traffic) {
  std::vector<PairFigures> spoiled(pairs.size());
  // Small vectors hold a fast link back, and large ones take a slow link too long.
  for (std::uint64_t tried = kFirstVector; rail_.vector_bytes == 0 && traffic == Traffic::Bulk;) {
    std::vector<PairFigures> trial =
        run_those_that_work(pairs, traffic, 4 * kSecondsForAnOperation, tried);
    double fastest = 0;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      fastest = std::max(fastest, trial[i].mb_per_s.value_or(0));
      if (trial[i].corrupt) spoiled[i] = trial[i];
    }
    if (fastest == 0) return trial;
    const auto bytes = static_cast<std::uint64_t>(fastest * kBytesPerMb * kSecondsForAnOperation);
    const std::uint64_t fitting =
        std::clamp(std::bit_floor(bytes), kSmallestVector, kLargestVector);
    if (fitting <= 2 * std::exchange(tried, fitting)) rail_.vector_bytes = fitting;
  }
  std::vector<PairFigures> all =
      run_those_that_work(pairs, traffic, times_.seconds_of(traffic),
                          rail_.vector_bytes > 0 ? rail_.vector_bytes : kFirstVector);
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (spoiled[i].corrupt) all[i] = spoiled[i];
  }
  return all;
}

Pairing LiveFabric::pairs_left(const Pairing& pairs, std::vector<PairFigures>& all) const {
  Pairing left;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    for (const std::uint32_t host : {pairs[i].from, pairs[i].to}) {
      if (const auto& loss = coordinator_.loss_of(agent_of(host))) all[i].failure = loss;
    }
    if (!all[i].failure) left.push_back(pairs[i]);
  }
  return left;
}

void LiveFabric::enter_failure(const RunFailure& failure, const Pairing& pairs, Traffic traffic,
                               std::vector<PairFigures>& all) const {
  const auto involved = [&](std::uint32_t host) {
    return std::count(failure.agents.begin(), failure.agents.end(), agent_of(host)) > 0;
  };
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    // Under load a host is in two pairs, and spoiled data shows at the receiver.
    const bool as_sender =
        involved(pairs[i].from) && !(failure.corrupt && traffic == Traffic::Load);
    if (all[i].failure || !(as_sender || involved(pairs[i].to))) continue;
    all[i].failure = failure.what();
    if (failure.corrupt) all[i].corrupt = true;
  }
}

// One pair's failure ends the tasks of all, so the others run again without it.
std::vector<PairFigures> LiveFabric::run_those_that_work(const Pairing& pairs, Traffic traffic,
                                                         double seconds, std::uint64_t bytes) {
  std::vector<PairFigures> all(pairs.size());
  for (int pauses = 0;;) {
    const Pairing left = pairs_left(pairs, all);
    if (left.empty()) return all;
    try {
      const Timing timing = coordinator_.run(deploy(left, traffic, seconds, bytes));
      if (any_paused(timing.reports) && ++pauses < kMostPauses) continue;
      for (std::size_t next = 0; PairFigures & figures : all) {
        if (!figures.failure) figures = figures_of_pair(timing, next++, traffic);
      }
      if (const auto emulator = fact_of(timing.reports.front().record, transport::kEmulatedFact);
          !emulator.empty())
        check_.emulated = emulator;
      return all;
    } catch (const RunFailure& failure) {
      coordinator_.abandon(failure);
      enter_failure(failure, pairs, traffic, all);
    }
  }
}

Deployment LiveFabric::deploy(const Pairing& pairs, Traffic traffic, double seconds,
                              std::uint64_t bytes) const {
  CaseSpec spec = spec_;
  spec.iters = kMaxIters;
  spec.in_flight = traffic == Traffic::Pings ? 1 : kOperationsInFlight;
  spec.bytes = std::max(bytes, kPingBytes);
  if (traffic == Traffic::Pings || traffic == Traffic::Trickle) {
    spec.bytes = traffic == Traffic::Pings ? kPingBytes : kTrickleBytes;
    spec.chunk.reset();
    spec.options.erase(transport::streams_key(spec.transport));
  }
  Deployment deployment{.job = make_job(spec, {.port_streams = port_streams_}),
                        .probe_by_agent = probe_by_agent_};
  for (int part = 0; part < (traffic == Traffic::Load ? 2 : 1); ++part) {
    for (const Pair pair : pairs) {
      deployment.layout.workers.push_back({agent_of(pair.from)});
      deployment.layout.servers.push_back({agent_of(pair.to)});
    }
  }
  Workload& workload = deployment.job.workload;
  workload.strategy = "pairs";
  workload.servers = workload.workers = deployment.layout.workers.size();
  workload.pinging_pairs = workload.workers - pairs.size();
  workload.seconds = seconds;
  return deployment;
}

}  // namespace psbench::bench
