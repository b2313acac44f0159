#include <array>
#include <set>

#include "collective_oracle.h"
#include "plan_model.h"
#include "property.h"
#include "psbench/base/errors.h"
#include "psbench/bench/patterns/collectives/algorithm.h"

namespace psbench::bench {
namespace {

std::uint32_t any_from_one_to(std::uint64_t most) {
  return static_cast<std::uint32_t>(1 + any_below(most));
}

bool one_in(std::uint64_t count) { return any_below(count) == 0; }

ModelLinks any_links() {
  return {.capacity = std::array{0U, 1U, 16U}.at(any_below(3)),
          .eager = one_in(2),
          .needs_calls = one_in(2)};
}

// Sizes near the number of tasks, and sometimes several slices of a ring.
void choose_sizes(Workload& workload, std::uint64_t stamps) {
  const std::uint64_t tasks = workload.servers + workload.workers;
  const bool large = tasks <= 4 && one_in(2);
  workload.dtype = static_cast<kernels::DType>(any_below(3));
  workload.streams = tasks > 16 ? 1 : any_from_one_to(3);
  const std::uint64_t least = std::uint64_t{workload.shards()} * workload.streams;
  workload.words = least + any_below(large ? 1'500'000 : (one_in(2) ? 2 : 20) * tasks);
  workload.chunk_words =
      one_in(4) ? 0 : 2 * stamps + (large ? 5000 + any_below(100'000) : any_below(30));
  workload.iters = any_from_one_to(tasks > 16 || large ? 2 : 30);
  workload.lap = tasks > 4 || large ? 1 : any_below(2);  // Spares the long warm-up.
  if (!one_in(3)) return;
  // A model: the same shards, in buckets of any size.
  std::vector<std::vector<std::uint64_t>> bucket_ends;
  for (std::uint32_t index = 0; index < workload.shards(); ++index) {
    const std::uint64_t size = workload.shard(index).words;
    std::vector<std::uint64_t>& ends = bucket_ends.emplace_back(1, any_from_one_to(size));
    while (ends.back() < size) ends.push_back(ends.back() + any_from_one_to(size - ends.back()));
  }
  workload.bucket_ends = bucket_ends;
}

// How many vectors' worth the ranks of a group receive in one operation.
std::uint64_t vectors_moved(const Workload& workload) {
  const std::uint64_t ranks = workload.ranks_in_group();
  const std::uint64_t core = std::bit_floor(ranks);
  if (workload.algorithm == "doubling") return core * std::countr_zero(core) + 2 * (ranks - core);
  if (workload.strategy == "sendrecv") return ranks;
  return (workload.strategy == "allreduce" ? 2 : 1) * (ranks - 1);
}

// Returns what is wrong with the outcome, or nothing.
std::string run_collective(const Workload& workload, ModelLinks links, std::uint64_t seed) {
  const auto pattern = make_pattern(workload);
  PlanModel model(workload, *pattern, links, seed);
  model.run();
  const std::uint64_t groups = workload.workers / workload.ranks_in_group();
  const std::uint64_t due = workload.matrix.empty()
                                ? groups * vectors_moved(workload) * workload.bytes()
                                : workload.bytes_of_all_workers();
  if (model.payload_bytes() != due * workload.iters) return "the wrong number of bytes moved";
  return fault_in_result(workload, model);
}

TEST(Patterns, AllReduceEndsWithTheSumOnEveryRank) {
  std::uint32_t tried = 0;
  expect_property([&] {
    // Every count once, and then mostly the small ones, which can have large tensors.
    const std::uint32_t ranks = 2 + (++tried < 64 ? tried - 1 : any_below(one_in(2) ? 3 : 12));
    Workload workload{.strategy = "allreduce", .servers = 0, .workers = ranks, .sync = one_in(4)};
    workload.algorithm = "ring";
    choose_sizes(workload, 1);
    RC_ASSERT(run_collective(workload, any_links(), any_below(1000)) == "");
  });
}

void expect_collective(const std::string& strategy, const std::string& algorithm,
                       std::uint32_t ranks, std::uint32_t trial) {
  std::mt19937 random(100 * ranks + trial);
  const bool large = trial == 0 && ranks == 3;
  Workload workload{.strategy = strategy,
                    .dtype = static_cast<kernels::DType>(trial % 3),
                    .servers = 0,
                    .workers = ranks,
                    .words = large ? 1'000'003 : 2 + random() % (trial * ranks * 9 + 3),
                    .chunk_words = large ? 50'000 : 2 + random() % 9,
                    .iters = large ? 3U : 7U,
                    .algorithm = algorithm,
                    .streams = 1 + trial % 2,
                    .sync = trial > 2,
                    .lap = large || ranks > 3 ? 1U : 0U};
  if (find_strategy(strategy).needs_matrix()) workload.matrix = random_matrix(ranks, 60, random);
  if (trial >= 4 && ranks < 7) {
    workload.group_size = ranks;
    workload.group_stride = trial - 3;
    workload.workers = 2 * ranks * workload.group_stride;
  }
  if (trial == 1) workload.verification = Verification::Last;
  const ModelLinks links{trial % 3 * 8, trial / 2 == 1, trial < 2 || trial == 3};
  EXPECT_EQ(run_collective(workload, links, trial), "") << ranks << " ranks, trial " << trial;
}

TEST(Patterns, EveryCollectiveVerifiesByEveryAlgorithm) {
  for (const Strategy& strategy : strategies()) {
    for (const std::string& algorithm : strategy.algorithms) {
      if (strategy.has_servers()) continue;
      SCOPED_TRACE(strategy.name + " by " + algorithm);
      for (const std::uint32_t ranks : {2, 3, 4, 7, 12}) {
        for (std::uint32_t trial = 0; trial < 6; ++trial) {
          expect_collective(strategy.name, algorithm, ranks, trial);
        }
      }
    }
  }
}

TEST(Patterns, NoRankResetsATensorThatAPeerHasYetToRead) {
  for (const Algorithm* algorithm : algorithms()) {
    for (std::uint32_t seed = 0; seed < 12; ++seed) {
      const Workload workload{.strategy = "allreduce",
                              .servers = 0,
                              .workers = 3 + seed % 3,
                              .words = 40,
                              .iters = 1,
                              .algorithm = algorithm->name};
      EXPECT_EQ(run_collective(workload, {.capacity = 16}, seed), "") << algorithm->name;
    }
  }
}

TEST(Patterns, DoublingSwapsOnOneLinkWhereBothEndsMaySendAtOnce) {
  expect_property([] {
    Workload workload{.strategy = "allreduce", .servers = 0, .workers = 1 + any_from_one_to(12)};
    workload.algorithm = "doubling";
    workload.words = 2 + any_below(40);
    workload.chunk_words = 2 + any_below(60);
    workload.iters = any_from_one_to(9);
    workload.streams = any_from_one_to(2);
    workload.sync = one_in(2);
    workload.lap = 1;
    const std::size_t one_way_links = make_pattern(workload)->plan({Role::Worker, 0}).links.size();

    workload.duplex_bytes = any_below(200);
    const auto pattern = make_pattern(workload);
    std::size_t links = 0;
    for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
      const std::uint64_t words = workload.stripe(0, stream).words;
      const bool fits = words <= std::min(workload.chunk_words, workload.duplex_bytes / 4);
      links += one_way_links / workload.streams / (fits ? 2 : 1);
    }
    RC_ASSERT(pattern->plan({Role::Worker, 0}).links.size() == links);
    RC_ASSERT(run_collective(workload, {.eager = one_in(2)}, any_below(1000)) == "");
  });
}

TEST(Patterns, SparseTensorsMoveOnlyTheirTouchedBlocks) {
  expect_property([] {
    Workload workload{.strategy = std::array{"push", "pull", "both", "hybrid"}.at(any_below(4)),
                      .dtype = static_cast<kernels::DType>(any_below(3)),
                      .servers = any_from_one_to(3),
                      .workers = any_from_one_to(4),
                      .words = one_in(2) ? 0 : 6 + any_below(50),
                      .chunk_words = 10 + any_below(20),
                      .iters = any_from_one_to(12),
                      .streams = any_from_one_to(2),
                      .sync = one_in(2),
                      .lap = any_below(2)};
    const bool hybrid = workload.strategy == "hybrid";
    if (hybrid) {
      const std::vector<std::string>& known = find_strategy("hybrid").algorithms;
      workload.algorithm = known.at(any_below(known.size()));
      workload.sync = true;
      ++workload.workers;
    } else if (one_in(2)) {
      workload.op = Op::Assign;
    }
    for (std::uint32_t server = 0; server < workload.servers; ++server) {
      auto& held = workload.sparse.emplace_back(any_from_one_to(2));
      for (SparseShard& rows : held)
        rows = {any_from_one_to(40), 2 + any_below(90),
                any_from_one_to(100) / 100.0 / any_from_one_to(30)};
    }
    const auto pattern = make_pattern(workload);
    PlanModel model(workload, *pattern, any_links(), any_below(1000));
    model.run();
    if (hybrid) return;
    RC_ASSERT(model.payload_bytes() == (workload.strategy == "both" ? 2 : 1) * workload.bytes() *
                                           workload.workers * workload.iters);
  });
}

TEST(Patterns, OneRankIsRefused) {
  const Workload workload{
      .strategy = "allreduce", .servers = 0, .workers = 1, .words = 8, .algorithm = "ring"};
  EXPECT_THROW(make_pattern(workload), UsageError);
}

TEST(Patterns, ParameterServersEndWithTheRightSums) {
  std::uint32_t tried = 0;
  expect_property([&] {
    const std::uint32_t tasks = 2 + (++tried < 64 ? tried - 1 : any_below(one_in(2) ? 3 : 12));
    Workload workload{.strategy = std::array{"push", "pull", "both"}.at(any_below(3)),
                      .op = one_in(2) ? Op::Add : Op::Assign,
                      .servers = any_from_one_to(tasks - 1),
                      .sync = one_in(3)};
    workload.workers = tasks - workload.servers;
    const bool both = workload.strategy == "both";
    if (!both && !workload.sync && one_in(2)) workload.in_flight = any_from_one_to(4);
    choose_sizes(workload, workload.workers);

    const auto pattern = make_pattern(workload);
    PlanModel model(workload, *pattern, any_links(), any_below(1000));
    model.run();
    RC_ASSERT(model.payload_bytes() ==
              (both ? 2 : 1) * workload.bytes() * workload.workers * workload.iters);
    RC_ASSERT(model.most_in_flight() <= workload.in_flight);
  });
}

// Flows that start late lose the contest for a port, so a task that everyone takes last looks slow.
TEST(Patterns, NoTwoWorkersTakeTheSamePeerInTheSameTurn) {
  constexpr std::uint32_t kWorkers = 5;
  for (const auto& [strategy, algorithm] : {std::pair("push", ""),
                                            {"pull", ""},
                                            {"both", ""},
                                            {"allreduce", "direct"},
                                            {"allgather", "direct"},
                                            {"alltoall", "direct"}}) {
    const bool has_servers = *algorithm == '\0';
    const Workload workload{.strategy = strategy,
                            .servers = has_servers ? kWorkers : 0,
                            .workers = kWorkers,
                            .words = 100,
                            .algorithm = algorithm};
    const auto pattern = make_pattern(workload);
    std::set<std::pair<std::size_t, TaskId>> taken;
    for (std::uint32_t worker = 0; worker < kWorkers; ++worker) {
      for (std::size_t turn = 0; const LinkPlan& link : pattern->plan({Role::Worker, worker}).links)
        EXPECT_TRUE(taken.emplace(turn++, link.peer).second) << strategy;
    }
  }
}

TEST(Patterns, OperationsInFlightOverlapUpToTheLimit) {
  for (const char* strategy : {"push", "pull"}) {
    for (const std::uint32_t in_flight : {5U, kStampCycle}) {
      const Workload workload{
          .strategy = strategy, .words = 9, .iters = 500, .in_flight = in_flight};
      const auto pattern = make_pattern(workload);
      PlanModel model(workload, *pattern, {.capacity = 64}, 1);
      model.run();
      EXPECT_EQ(model.most_in_flight(), in_flight) << strategy;
    }
  }
}

TEST(Patterns, EachPairOfTheCheckRunsUntilItsOwnTimeIsOver) {
  expect_property([] {
    Workload workload{.strategy = kPairsStrategy,
                      .servers = any_from_one_to(4),
                      .words = 20 + any_below(100),
                      .chunk_words = 2 + any_below(30),
                      .iters = 1001,
                      .streams = any_from_one_to(2),
                      .in_flight = any_from_one_to(4),
                      .seconds = 1};
    workload.workers = workload.servers;
    workload.pinging_pairs = any_below(workload.workers);
    const auto pattern = make_pattern(workload);
    PlanModel model(workload, *pattern, any_links(), any_below(1000));
    model.run();
    RC_ASSERT(model.bytes_by_pair().size() == workload.workers);
    for (const auto& [tasks, bytes] : model.bytes_by_pair()) {
      const auto [from, to] = tasks;
      RC_ASSERT(from.role == Role::Worker && to == (TaskId{Role::Server, from.index}));
      RC_ASSERT(bytes < workload.bytes() * workload.iters);
      if (from.index >= workload.workers - workload.pinging_pairs) RC_ASSERT(bytes % 64 == 0U);
    }
  });
}

// The model ends each pipeline at a random round, so the workers add different numbers of times.
TEST(Patterns, PipelinesThatEndByTheClockVerifyAndNoticeDamage) {
  expect_property([] {
    Workload workload{.strategy = std::array{"push", "pull", "both", "sendrecv"}.at(any_below(4)),
                      .op = one_in(3) ? Op::Assign : Op::Add,
                      .dtype = static_cast<kernels::DType>(any_below(3)),
                      .servers = any_from_one_to(2),
                      .workers = 1 + any_from_one_to(3),
                      .words = 100 + any_below(100),
                      .iters = 41,
                      .streams = any_from_one_to(2),
                      .seconds = 1};
    if (workload.strategy != "both") workload.in_flight = any_from_one_to(3);
    if (workload.strategy == "sendrecv") {
      workload.servers = 0;
      workload.algorithm = "direct";
      ++workload.in_flight;
    }
    const auto pattern = make_pattern(workload);
    RC_ASSERT(pattern->accounting().ends_alone);
    PlanModel(workload, *pattern, any_links(), any_below(1000)).run();

    PlanModel damaged(workload, *pattern, any_links(), any_below(1000));
    bool done = false;
    damaged.tamper_with([&](const PlanModel::Delivery& delivery, std::span<std::byte> payload) {
      if (delivery.chunk.round == workload.warmup() && !std::exchange(done, true))
        payload[payload.size() / 2] ^= std::byte{0x40};
    });
    RC_ASSERT_THROWS_AS(damaged.run(), VerificationError);
  });
}

// Among the odd workers, one algorithm all-reduces a vector, and another broadcasts the sum from
// the last of them. The even workers do the same beside them.
class ReduceThenBroadcast final : public Pattern {
 public:
  ReduceThenBroadcast(const Workload& workload, const Algorithm& first, const Algorithm& second)
      : Pattern(workload), first_(first), second_(second) {}

  void build(PlanBuilder& plan, const Group& /*servers*/, const Group& workers) const override {
    const Group ranks = workers.split(kRanks, 2);
    const Group reversed({ranks[2], ranks[1], ranks[0]}, plan.task());
    const Shard shard = workload_.shard(0);
    const std::array slices{kernels::Range{0, shard.words}};
    Operation operation(plan, workload_, 0);
    const TensorRef input =
        operation.add_input(shard, weights_.contents(weights_.of(ranks.rank())));
    const TensorRef sum = operation.add_output("sum", shard);
    const TensorRef result = operation.add_output("result", shard);
    const Operands summed{input, sum, slices, first_.scatters ? kRanks : 1, weights_};
    first_.reduce(operation, ranks, summed, true);
    first_.gather(operation, ranks, summed, true);
    second_.gather(operation, reversed, {sum, result, slices, 1, weights_}, false);
    operation.end();
  }
  [[nodiscard]] Accounting accounting() const override { return {}; }
  [[nodiscard]] kernels::TestValues test_data() const override { return {}; }

  static constexpr std::uint32_t kRanks = 3;

 private:
  const Algorithm& first_;
  const Algorithm& second_;
  RankWeights weights_{kRanks, kernels::DType::Int32};
};

TEST(Patterns, AlgorithmsRunInTurnOnAnyGroupOfRanks) {
  // The arrivals go unchecked, since the broadcast's input is no rank's own. The oracle judges.
  const Workload workload{.strategy = "allreduce",
                          .servers = 0,
                          .workers = 2 * ReduceThenBroadcast::kRanks,
                          .words = 90,
                          .chunk_words = 10,
                          .iters = 4,
                          .lap = 1,
                          .verification = Verification::Last,
                          .group_stride = 2};
  for (const Algorithm* first : algorithms()) {
    for (const Algorithm* second : algorithms()) {
      if (first->gather == nullptr || second->gather == nullptr) continue;
      const ReduceThenBroadcast pattern(workload, *first, *second);
      for (std::uint32_t seed = 0; seed < 8; ++seed) {
        PlanModel model(workload, pattern, {seed % 3, seed % 2 == 0, seed < 4}, seed);
        model.run();
        EXPECT_EQ(fault_in_result(workload, model), "") << first->name << ", " << second->name;
      }
    }
  }
}

TEST(Patterns, TheModelCatchesADeadlockAndARace) {
  const Workload workload{.strategy = "allreduce",
                          .servers = 0,
                          .workers = 3,
                          .words = 90,
                          .iters = 3,
                          .algorithm = "ring"};
  const auto run = [&](const std::function<void(TaskPlan&)>& spoil) {
    PlanModel(workload, *make_pattern(workload), {.capacity = 16, .needs_calls = true}, 1, spoil)
        .run();
  };
  const auto forget_flushes = [](TaskPlan& plan) {
    for (LinkPlan& link : plan.links) link.needs_progress = false;
  };
  const auto forget_waits = [](TaskPlan& plan) {
    for (Program& program : plan.programs)
      std::erase_if(program.operation,
                    [](const Step& step) { return std::holds_alternative<step::Wait>(step); });
  };
  EXPECT_THROW(run(forget_flushes), std::logic_error);
  EXPECT_THROW(run(forget_waits), VerificationError);
}

void forget_checks(TaskPlan& plan) {
  for (Program& program : plan.programs) {
    program.verify.clear();
    for (Step& step : program.operation) {
      if (auto* land = std::get_if<step::Land>(&step)) land->arrival = {};
      if (auto* add = std::get_if<step::Add>(&step)) add->arrival = {};
    }
  }
}

TEST(Patterns, TheOraclesCatchAWrongResultThatNoStepChecks) {
  for (const Strategy& strategy : strategies()) {
    if (strategy.has_servers() || strategy.source != ScheduleSource::None) continue;
    Workload workload{.strategy = strategy.name,
                      .servers = 0,
                      .workers = 3,
                      .words = 90,
                      .iters = 1,
                      .algorithm = strategy.algorithms.front(),
                      .lap = 1};
    if (strategy.needs_matrix()) workload.matrix = {{0, 5, 9}, {7, 0, 0}, {0, 3, 0}};
    const auto pattern = make_pattern(workload);
    PlanModel model(workload, *pattern, {}, 1, forget_checks);
    model.tamper_with(
        [spoiled = false](const PlanModel::Delivery&, std::span<std::byte> payload) mutable {
          if (!std::exchange(spoiled, true)) payload.back() ^= std::byte{1};
        });
    model.run();
    EXPECT_NE(fault_in_result(workload, model), "") << strategy.name;
  }
}

}  // namespace
}  // namespace psbench::bench
