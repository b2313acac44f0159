// One fault in one payload of one timed round, in any pattern, must fail the run.
#include <array>
#include <cstring>
#include <set>
#include <thread>

#include "plan_model.h"
#include "property.h"
#include "psbench/base/errors.h"
#include "psbench/bench/engine/time_sampler.h"
#include "psbench/bench/patterns/collectives/rank_weights.h"
#include "random_schedule.h"

namespace psbench::bench {
namespace {

using Payload = std::vector<std::byte>;

constexpr std::size_t kPageBytes = 4096;

Workload any_checked_workload() {
  std::vector<const Strategy*> offered;
  for (const Strategy& strategy : strategies()) {
    // All sources of a schedule share one pattern, which random schedules cover.
    if (strategy.offered && strategy.source == ScheduleSource::None) offered.push_back(&strategy);
  }
  const Strategy& strategy = *offered.at(any_below(offered.size()));
  const bool collective = !strategy.algorithms.empty();
  const auto any_count = [](std::uint64_t least, std::uint64_t most) {
    return static_cast<std::uint32_t>(least + any_below(most - least + 1));
  };
  Workload workload{.strategy = strategy.name,
                    .op = !collective && any_below(2) == 0 ? Op::Assign : Op::Add,
                    .dtype = static_cast<kernels::DType>(any_below(3)),
                    .servers = strategy.has_servers() ? any_count(1, 2) : 0,
                    .workers = any_count(collective ? 2 : 1, 5),
                    .chunk_words = any_count(2100, 4000),
                    .iters = 5,
                    .sync = strategy.synchronous() || any_below(4) == 0,
                    .lap = 1};
  workload.words = workload.workers * any_count(2100, 5000) * 2;
  if (collective)
    workload.algorithm = strategy.algorithms.at(any_below(strategy.algorithms.size()));
  if (strategy.needs_matrix()) {
    workload.matrix.assign(workload.workers, {});
    for (std::uint32_t pair = 0; pair < workload.workers * workload.workers; ++pair) {
      const bool diagonal = pair % (workload.workers + 1) == 0;
      workload.matrix[pair / workload.workers].push_back(diagonal ? 0 : any_count(2100, 9000));
    }
  }
  if (strategy.has_servers() && (collective || any_below(3) == 0))
    workload.sparse.assign(workload.servers, {{any_count(1100, 2500), 3, 1}});
  return workload;
}

// An odd seed gives small operations, which keeps the test quick.
Workload any_schedule() { return workload_of(RandomSchedule(2 * any_below(500'000) + 1).finish()); }

// What a healthy run delivers, in order.
struct Recording {
  std::vector<std::pair<PlanModel::Delivery, Payload>> deliveries;

  [[nodiscard]] const Payload* latest_before(std::size_t index, bool same_link) const {
    const auto& [wanted, payload] = deliveries[index];
    for (std::size_t before = index; before-- > 0;) {
      const auto& [other, bytes] = deliveries[before];
      const bool alike = other.sender.role == wanted.sender.role &&
                         other.chunk.begin == wanted.chunk.begin && bytes.size() == payload.size();
      const bool earlier_round = other.link == wanted.link && other.sender == wanted.sender &&
                                 other.tensor == wanted.tensor;
      const bool other_peer =
          other.sender != wanted.sender && other.chunk.round == wanted.chunk.round;
      if (alike && (same_link ? earlier_round : other_peer)) return &bytes;
    }
    return nullptr;
  }
};

// spoil(recording, index, payload) returns false if the fault does not apply to this payload.
// The result is the number of pairs of a strategy and an element type that had a fault.
template <class Spoil>
std::size_t expect_caught_in(Workload (*any_workload)(), Spoil spoil) {
  std::set<std::pair<std::string, kernels::DType>> covered;
  expect_property([&] {
    const Workload workload = any_workload();
    const auto pattern = make_pattern(workload);
    const ModelLinks links{.capacity = any_below(3), .eager = any_below(2) == 0};
    const std::uint64_t seed = any_below(1000);

    Recording healthy;
    PlanModel model(workload, *pattern, links, seed);
    model.tamper_with([&](const PlanModel::Delivery& delivery, std::span<std::byte> payload) {
      if (delivery.chunk.round < workload.rounds())
        healthy.deliveries.emplace_back(delivery, Payload(payload.begin(), payload.end()));
    });
    model.run();

    const std::size_t count = healthy.deliveries.size();
    std::size_t target = any_below(count);
    Payload spoiled;
    for (std::size_t tried = 0;; target = (target + 1) % count) {
      if (tried++ == count) return;
      spoiled = healthy.deliveries[target].second;
      if (spoil(healthy, target, spoiled)) break;
    }
    covered.emplace(workload.strategy, workload.dtype);
    PlanModel faulty(workload, *pattern, links, seed);
    faulty.tamper_with([&, index = std::size_t{0}](const PlanModel::Delivery&,
                                                   std::span<std::byte> payload) mutable {
      if (index++ == target) std::copy(spoiled.begin(), spoiled.end(), payload.begin());
    });
    RC_ASSERT_THROWS_AS(faulty.run(), VerificationError);
  });
  return covered.size();
}

template <class Spoil>
void expect_always_caught(Spoil spoil) {
  EXPECT_GE(expect_caught_in(any_checked_workload, spoil), 27U)
      << "of the strategies times the element types were tried";
  EXPECT_EQ(expect_caught_in(any_schedule, spoil), 1U);
}

TEST(Verification, CatchesAnyFlippedBit) {
  expect_always_caught([](const Recording&, std::size_t, Payload& payload) {
    // Stamps are rare, and so get more than their share.
    const std::array bytes{any_below(payload.size()), any_below(20), 4032 + any_below(20),
                           payload.size() - 1 - any_below(20)};
    payload[bytes.at(any_below(4)) % payload.size()] ^= static_cast<std::byte>(1 << any_below(8));
    return true;
  });
}

TEST(Verification, CatchesAStalePage) {
  expect_always_caught([](const Recording& healthy, std::size_t index, Payload& payload) {
    const Payload* earlier = healthy.latest_before(index, true);
    if (earlier == nullptr || payload.size() < kPageBytes) return false;
    const std::size_t start = any_below((payload.size() - kPageBytes) / 4 + 1) * 4;
    std::memcpy(&payload[start], &(*earlier)[start], kPageBytes);
    return true;
  });
}

TEST(Verification, CatchesAChunkWhoseEndNeverArrived) {
  expect_always_caught([](const Recording& healthy, std::size_t index, Payload& payload) {
    const Payload* earlier = healthy.latest_before(index, true);
    if (earlier == nullptr || payload.size() < 64) return false;
    const std::size_t arrived = 20 + any_below(payload.size() - 40);
    std::memcpy(&payload[arrived], &(*earlier)[arrived], payload.size() - arrived);
    return true;
  });
}

TEST(Verification, CatchesAnotherPeersPayload) {
  expect_always_caught([](const Recording& healthy, std::size_t index, Payload& payload) {
    // The ranks that pass a result on all send the same bytes.
    const Payload* others = healthy.latest_before(index, false);
    if (others == nullptr || *others == payload) return false;
    payload = *others;
    return true;
  });
}

TEST(Verification, NoTwoRanksHaveTheSameInput) {
  for (const Strategy& strategy : strategies()) {
    if (strategy.source != ScheduleSource::None) continue;
    for (int type = 0; type < 3 && !strategy.has_servers(); ++type) {
      Workload workload{.strategy = strategy.name,
                        .dtype = static_cast<kernels::DType>(type),
                        .servers = 0,
                        .workers = 30,
                        .words = 120,
                        .iters = 1,
                        .algorithm = strategy.algorithms.front(),
                        .lap = 1};
      for (std::uint32_t rank = 0; rank < workload.workers && strategy.needs_matrix(); ++rank)
        workload.matrix.emplace_back(workload.workers, 4).at(rank) = 0;
      const auto pattern = make_pattern(workload);
      PlanModel model(workload, *pattern, {.capacity = 16}, 1);
      model.run();
      std::set<std::vector<std::uint32_t>> inputs;
      for (const TaskId rank : workload.tasks())
        inputs.insert(model.tensors(rank, "input").front());
      EXPECT_EQ(inputs.size(), workload.workers) << strategy.name << " in type " << type;
    }
  }
}

TEST(RankWeights, DifferForAllRanksAndKeepBFloat16SumsExact) {
  constexpr kernels::DType kType = kernels::DType::BFloat16;
  for (std::uint32_t ranks = 2; ranks <= kLargestInBFloat16; ++ranks) {
    const RankWeights weights(ranks, kType);
    const std::uint32_t digits = UINT32_MAX >> hash_shift_for(kType, weights.heaviest());
    const auto exact = [&](RankWeights::Sum sum) {
      const auto fits = [](std::int32_t number) {
        return (std::bit_cast<std::uint32_t>(static_cast<float>(number)) & 0xFFFF) == 0;
      };
      return fits(sum.weight * static_cast<std::int32_t>(digits)) && fits(sum.stamp_weight) &&
             sum.stamp_weight != 0;
    };
    std::set<std::int32_t> seen{0};
    bool all_exact = true;
    for (std::uint32_t first = 0; first < ranks; ++first) {
      ASSERT_TRUE(seen.insert(weights.of(first).weight).second) << first << " of " << ranks;
      for (std::uint32_t count = 1; count <= ranks; count += ranks < 40 || ranks > 253 ? 1 : 17)
        all_exact = all_exact && exact(weights.of(first, count));
    }
    const std::uint32_t core = std::bit_floor(ranks);
    for (std::uint32_t size = 1; size <= core; size *= 2) {
      for (std::uint32_t first = 0; first + core < ranks; first += size) {
        all_exact =
            all_exact && exact(weights.of(first, size) +
                               weights.of(first + core, std::min(size, ranks - first - core)));
      }
    }
    ASSERT_TRUE(all_exact) << ranks;
    ASSERT_NE(weights.of(0, ranks).weight, 0);
  }
}

TEST(Verification, BFloat16AllReducesOver256Ranks) {
  for (const auto& [algorithm, ranks] : {std::pair<std::string, std::uint32_t>("ring", 256),
                                         {"doubling", 256},
                                         {"doubling", 255},
                                         {"tree", 256},
                                         {"direct", 24}}) {
    const Workload workload{.strategy = "allreduce",
                            .dtype = kernels::DType::BFloat16,
                            .servers = 0,
                            .workers = ranks,
                            .words = algorithm == "ring" ? 4 * ranks : 100,
                            .iters = 1,
                            .algorithm = algorithm,
                            .lap = 1};
    EXPECT_NO_THROW(PlanModel(workload, *make_pattern(workload), {.capacity = 16}, 1).run());
  }
}

TEST(TimeSampler, DoesNotMultiplyAColdFirstCall) {
  TimeSampler sampler;
  const auto start = transport::Clock::now();
  for (int call = 0; call < 10; ++call) {
    sampler.time(8, [&] {
      if (call == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      return transport::Clock::duration{};
    });
  }
  EXPECT_LE(sampler.total(), transport::Clock::now() - start);
  EXPECT_GE(sampler.total(), std::chrono::milliseconds(2));
}

}  // namespace
}  // namespace psbench::bench
