#include <array>

#include "plan_model.h"
#include "property.h"
#include "psbench/base/errors.h"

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

// The sums are worked out here again, without the pattern's own idea of them.
void assert_allreduce(const Workload& workload) {
  const auto pattern = make_pattern(workload);
  PlanModel model(workload, *pattern, any_links(), any_below(1000));
  model.run();
  RC_ASSERT(model.payload_bytes() ==
            2 * (workload.workers - 1ULL) * workload.bytes() * workload.iters);
  if (workload.dtype != kernels::DType::Int32) return;
  for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
    std::vector<std::uint32_t> sum(workload.stripe(0, stream).words);
    for (const TaskId rank : workload.tasks()) {
      const std::vector<std::uint32_t> input = model.words(rank, 2 * stream);
      std::transform(sum.begin(), sum.end(), input.begin(), sum.begin(), std::plus());
    }
    for (const TaskId rank : workload.tasks()) {
      const bool equal = model.words(rank, 2 * stream + 1) == sum;
      RC_ASSERT(equal);
    }
  }
}

TEST(Patterns, AllReduceEndsWithTheSumOnEveryRank) {
  std::uint32_t tried = 0;
  expect_property([&] {
    // Every count once, and then mostly the small ones, which can have large tensors.
    const std::uint32_t ranks = 2 + (++tried < 64 ? tried - 1 : any_below(one_in(2) ? 3 : 12));
    Workload workload{.strategy = "allreduce", .servers = 0, .workers = ranks, .sync = one_in(4)};
    choose_sizes(workload, 1);
    assert_allreduce(workload);
  });
}

// How many vectors' worth all ranks receive in one operation.
std::uint64_t vectors_moved(const Workload& workload) {
  const std::uint64_t ranks = workload.workers;
  const std::uint64_t core = std::bit_floor(ranks);
  if (workload.algorithm == algorithm::kDoubling)
    return core * std::countr_zero(core) + 2 * (ranks - core);
  return (workload.strategy == "allreduce" ? 2 : 1) * (ranks - 1);
}

void expect_collective(const std::string& strategy, const std::string& algorithm,
                       std::uint32_t ranks, std::uint32_t trial) {
  std::mt19937 random(100 * ranks + trial);
  const bool large = trial == 0 && ranks == 3;
  const Workload workload{.strategy = strategy,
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
  const auto pattern = make_pattern(workload);
  const ModelLinks links{trial % 3 * 8, trial / 2 == 1, trial < 2 || trial == 3};
  PlanModel model(workload, *pattern, links, trial);
  model.run();
  EXPECT_EQ(model.payload_bytes(), vectors_moved(workload) * workload.bytes() * workload.iters);
}

TEST(Patterns, EveryCollectiveVerifiesByEveryAlgorithm) {
  for (const Strategy& strategy : strategies()) {
    for (const std::string& algorithm : strategy.algorithms) {
      if (strategy.has_servers) continue;
      SCOPED_TRACE(strategy.name + " by " + algorithm);
      for (const std::uint32_t ranks : {2, 3, 4, 7, 12}) {
        for (std::uint32_t trial = 0; trial < 6; ++trial) {
          expect_collective(strategy.name, algorithm, ranks, trial);
        }
      }
    }
  }
}

TEST(Patterns, DoublingSwapsOnOneLinkWhereBothEndsMaySendAtOnce) {
  expect_property([] {
    Workload workload{.strategy = "allreduce", .servers = 0, .workers = 1 + any_from_one_to(12)};
    workload.algorithm = algorithm::kDoubling;
    workload.words = 2 + any_below(40);
    workload.chunk_words = 2 + any_below(60);
    workload.iters = any_from_one_to(9);
    workload.streams = any_from_one_to(2);
    workload.sync = one_in(2);
    workload.lap = 1;
    const std::size_t one_way_links = make_pattern(workload)->plan({Role::Worker, 0}).links.size();

    workload.duplex_bytes = any_below(200);
    const auto pattern = make_pattern(workload);
    const std::uint64_t words = (workload.words + workload.streams - 1) / workload.streams;
    const bool fits = words <= std::min(workload.chunk_words, workload.duplex_bytes / 4);
    RC_ASSERT(pattern->plan({Role::Worker, 0}).links.size() == one_way_links / (fits ? 2 : 1));
    PlanModel model(workload, *pattern, {.eager = one_in(2)}, any_below(1000));
    model.run();
    RC_ASSERT(model.payload_bytes() == vectors_moved(workload) * workload.bytes() * workload.iters);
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
      workload.algorithm = find_strategy("hybrid").algorithms.at(any_below(3));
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
  const Workload workload{.strategy = "allreduce", .servers = 0, .workers = 1, .words = 8};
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

// The ring, with one thing left out of its plan.
class FlawedRing final : public Pattern {
 public:
  FlawedRing(const Workload& workload, bool forgets_flushes)
      : ring_(make_pattern(workload)), forgets_flushes_(forgets_flushes) {}

  [[nodiscard]] TaskPlan plan(TaskId task) const override {
    TaskPlan plan = ring_->plan(task);
    for (LinkPlan& link : plan.links) link.looks_away = !forgets_flushes_;
    return plan;
  }
  [[nodiscard]] Program program(TaskId task, std::uint32_t link) const override {
    Program program = ring_->program(task, link);
    std::erase_if(program.operation, [this](const Step& step) {
      return !forgets_flushes_ && std::holds_alternative<step::Wait>(step);
    });
    return program;
  }
  [[nodiscard]] const std::vector<Shard>& stripes() const override { return ring_->stripes(); }
  [[nodiscard]] Accounting accounting() const override { return ring_->accounting(); }
  [[nodiscard]] kernels::TestValues unit() const override { return ring_->unit(); }

 private:
  std::unique_ptr<Pattern> ring_;
  bool forgets_flushes_;
};

TEST(Patterns, TheModelCatchesADeadlockAndARace) {
  const Workload workload{
      .strategy = "allreduce", .servers = 0, .workers = 3, .words = 90, .iters = 3};
  const ModelLinks links{.capacity = 16, .needs_calls = true};
  EXPECT_THROW(PlanModel(workload, FlawedRing(workload, true), links, 1).run(), std::logic_error);
  EXPECT_THROW(PlanModel(workload, FlawedRing(workload, false), links, 1).run(), VerificationError);
}

}  // namespace
}  // namespace psbench::bench
