#include "psbench/bench/engine/task.h"

#include <algorithm>
#include <ctime>
#include <functional>
#include <set>
#include <utility>

#include "psbench/base/errors.h"
#include "psbench/bench/system/time.h"
#include "psbench/transport/host_memory.h"

namespace psbench::bench {
namespace {

// This limit covers all tasks together, and keeps a trace to about 20 MB.
constexpr std::uint64_t kMostSpans = 200'000;

Clock::duration cpu_time(clockid_t clock) {
  timespec time{};
  transport::check_errno(::clock_gettime(clock, &time), "clock_gettime");
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void await_start(Clock::time_point start, bool may_spin) {
  // Waking from a sleep is late by tens of microseconds, which a short run would feel.
  constexpr std::chrono::microseconds kWakeEarly{300};
  std::this_thread::sleep_until(may_spin ? start - kWakeEarly : start);
  while (Clock::now() < start) {
  }
}

}  // namespace

Task::Task(Workload workload, TaskId id, const TaskResources& resources)
    : workload_(std::move(workload)),
      resources_(resources),
      pattern_(make_pattern(workload_)),
      plan_(pattern_->plan(id, Detail::Programs)),
      state_{.workload = workload_,
             .pattern = *pattern_,
             .kernels = resources.kernels,
             .on_gpu = resources.on_gpu,
             .cooperative = resources.cooperative,
             .counters = std::vector<Counter>(plan_.counters),
             .last_rounds = std::vector<LastRound>(plan_.pipelines),
             .limit = limit_,
             .must_agree_on_end = workload_.seconds > 0 && !pattern_->accounting().ends_alone},
      threads_(resources.threads),
      runners_(plan_.links.size()),
      pool_(resources.threads) {
  for (std::uint32_t link = 0; link < plan_.links.size(); ++link) {
    threads_[plan_.thread_of(link, resources.threads)].links.push_back(link);
    state_.starts.emplace_back(workload_.in_flight);
  }
  for (Thread& thread : threads_)
    thread.scheduler = std::make_unique<FibreScheduler>(thread.links.size());
}

void Task::on_each_link(const std::function<void(Thread&, std::uint32_t)>& work) {
  std::atomic_flag failed;
  std::exception_ptr failure;
  pool_.run([&](std::uint32_t index) {
    Thread& thread = threads_[index];
    thread.scheduler->run([&](std::size_t fibre) {
      try {
        work(thread, thread.links[fibre]);
      } catch (const std::exception&) {
        if (!failed.test_and_set()) failure = std::current_exception();
        for (transport::Waiter& waiter : resources_.waiters) waiter.cancel();
      }
    });
  });
  if (failure) std::rethrow_exception(failure);
}

void Task::allocate_buffers() {
  const std::vector<std::uint64_t> sizes = plan_.buffer_sizes();
  std::vector<transport::RegionUse> uses(sizes.size());
  for (const LinkPlan& link : plan_.links) {
    if (link.outbox.size > 0) uses[link.outbox.buffer].outbox = true;
    if (link.inbox().size > 0) uses[link.incoming.buffer].inbox = true;
  }
  buffers_.resize(sizes.size());
  on_each_link([&](Thread&, std::uint32_t link) {
    for (const TensorPlan& tensor : plan_.tensors) {
      if (tensor.link != link || buffers_[tensor.buffer]) continue;
      buffers_[tensor.buffer] =
          endpoint_of(link).allocate(sizes[tensor.buffer], uses[tensor.buffer]);
      resources_.waiters[link].note_progress();
    }
  });
  for (const TensorPlan& tensor : plan_.tensors) {
    state_.tensors.push_back(std::make_unique<Tensor>(tensor, *buffers_[tensor.buffer],
                                                      resources_.kernels, workload_.verification));
  }
}

void Task::make_runner(Thread& thread, std::uint32_t link) {
  const auto window = [this](const WindowPlan& planned) {
    if (planned.size == 0) return transport::Window{};
    return transport::Window{buffers_[planned.buffer].get(), planned.offset, planned.size};
  };
  const LinkPlan& planned = plan_.links[link];
  transport::Waiter& waiter = resources_.waiters[link];
  // A transport that lends the sender's memory copies a large inbox past the cache, and a check
  // would have to read it back. So the engine copies and checks it in one pass instead.
  const bool copies_payloads =
      planned.needs_copy ||
      (endpoint_of(link).lends_senders_memory() && workload_.verification == Verification::All &&
       (resources_.on_gpu || transport::bypasses_cache(planned.inbox().size, planned.max_payload)));
  auto made = endpoint_of(link).make_link(
      {.id = planned.id,
       .listens = planned.accepts,
       .outbox = window(planned.outbox),
       .inbox = window(copies_payloads ? WindowPlan{} : planned.inbox()),
       .incoming_extent = planned.incoming.size,
       .max_payload = planned.max_payload,
       .waiter = &waiter});
  const std::uint64_t tasks = workload_.servers + workload_.workers;
  const std::uint64_t spans =
      workload_.traced.count == 0 ? 0 : kMostSpans / tasks / plan_.links.size();
  runners_[link] = std::make_unique<LinkRunner>(state_, link, planned,
                                                std::move(plan_.programs[link]), copies_payloads,
                                                std::move(made), waiter, *thread.scheduler, spans);
}

std::vector<std::string> Task::prepare() {
  allocate_buffers();
  std::vector<std::string> addresses(runners_.size());
  on_each_link([&](Thread& thread, std::uint32_t link) {
    make_runner(thread, link);
    runners_[link]->fill();
    addresses[link] = runners_[link]->link().address();
    resources_.waiters[link].note_progress();
  });
  return addresses;
}

void Task::connect_and_warm_up(const std::vector<std::string>& peer_addresses) {
  // All links connect before any warms up, so that no handshake waits behind its thread's traffic.
  on_each_link([&](Thread&, std::uint32_t link) {
    runners_[link]->link().connect(peer_addresses.at(link));
    resources_.waiters[link].note_progress();
  });
  on_each_link([this](Thread&, std::uint32_t link) { runners_[link]->warm_up(); });
  on_each_link([this](Thread&, std::uint32_t link) { runners_[link]->refill(); });
}

// A task ends a round only when all of its peers have begun it. So after n rounds, every task
// within n links has reached the barrier.
Clock::time_point Task::agree_on_start(Clock::time_point ordered) {
  constexpr std::chrono::milliseconds kTimeToWakeThreads{2};
  constexpr transport::Message kArrived{.tag = 0x7FFFFFFF};
  for (std::uint32_t round = 0; round < workload_.barrier_rounds; ++round) {
    on_each_link([&](Thread&, std::uint32_t index) {
      transport::Link& link = runners_[index]->link();
      const bool answers = plan_.links[index].listens;
      if (!answers) link.send(kArrived);
      if (link.receive() != kArrived)
        throw VerificationError("verification failed: the message before the start was damaged");
      if (answers) link.send(kArrived);
      link.flush();
      resources_.waiters[index].note_progress();
    });
  }
  const Clock::time_point start =
      workload_.barrier_rounds > 0 ? Clock::now() + kTimeToWakeThreads : ordered;
  if (workload_.seconds > 0) limit_.set_deadline(start + duration_of(workload_.seconds));
  return start;
}

void Task::run(Clock::time_point start) {
  const Clock::duration cpu_before = cpu_time(CLOCK_PROCESS_CPUTIME_ID);
  on_each_link([&](Thread& thread, std::uint32_t link) {
    if (link == thread.links.front()) {
      const Clock::duration cpu_at_call = cpu_time(CLOCK_THREAD_CPUTIME_ID);
      await_start(start, resources_.waiters[link].may_spin());
      thread.cpu_before_start = cpu_time(CLOCK_THREAD_CPUTIME_ID) - cpu_at_call;
    }
    runners_[link]->run_timed(start);
  });
  cpu_time_ = cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
}

void Task::verify() {
  on_each_link([this](Thread&, std::uint32_t link) { runners_[link]->verify(); });
}

void Task::rewind(std::uint64_t iters) {
  workload_.iters = iters;
  ++workload_.lap;
  for (Counter& counter : state_.counters) counter.reset();
  on_each_link([this](Thread&, std::uint32_t link) { runners_[link]->fill(); });
}

std::uint64_t Task::delivered_bytes() const {
  std::uint64_t bytes = 0;
  for (const std::unique_ptr<LinkRunner>& runner : runners_) bytes += runner->delivered_bytes();
  return bytes;
}

Measurement Task::measurement() const {
  Measurement sum{.cpu_seconds = in_seconds(cpu_time_)};
  results::Histogram latency;
  results::Histogram lateness;
  Clock::duration slowest{};
  for (const std::unique_ptr<LinkRunner>& runner : runners_) {
    const LinkTotals& totals = runner->totals();
    const results::Histogram::Sparse latencies = totals.latency.sparse();
    if (const auto stalled = totals.latency.stalled_share(); stalled && totals.elapsed > slowest) {
      slowest = totals.elapsed;
      sum.stalled_share = stalled;
      sum.shortest_operation_us = static_cast<double>(latencies.min) / 1e3;
    }
    sum.links.push_back({in_seconds(totals.elapsed), in_seconds(totals.blocked),
                         totals.received.bytes, totals.rounds, totals.progress});
    sum.counted_seconds.resize(std::max(sum.counted_seconds.size(), totals.counted.size()));
    for (std::size_t total = 0; const Clock::duration time : totals.counted)
      sum.counted_seconds[total++] += in_seconds(time) / static_cast<double>(totals.rounds);
    sum.adding_seconds += in_seconds(totals.adding);
    sum.verifying_seconds += in_seconds(totals.verifying);
    sum.received_chunks += totals.received.chunks;
    latency.merge(latencies);
    lateness.merge(totals.lateness.sparse());
    sum.fell_behind = sum.fell_behind || totals.fell_behind;
    if (totals.least_final_latency != Clock::duration::max()) {
      sum.backlog_seconds = std::max(
          sum.backlog_seconds,
          in_seconds(totals.least_final_latency - std::chrono::nanoseconds(latencies.min)));
    }
    if (workload_.traced.count > 0) sum.traces.push_back(runner->trace());
  }
  sum.latency = latency.sparse();
  sum.lateness = lateness.sparse();
  for (const Thread& thread : threads_) {
    // A thread waits only while none of its links has work.
    Clock::duration elapsed{};
    Clock::duration working{};
    for (const std::uint32_t link : thread.links) {
      elapsed = std::max(elapsed, runners_[link]->totals().elapsed);
      working += runners_[link]->totals().working;
    }
    sum.thread_seconds += in_seconds(elapsed);
    sum.waiting_seconds += in_seconds(std::max(elapsed - working, Clock::duration{}));
    sum.cpu_seconds -= in_seconds(thread.cpu_before_start);
  }
  return sum;
}

bool Task::listens() const {
  return std::any_of(plan_.links.begin(), plan_.links.end(), std::mem_fn(&LinkPlan::accepts));
}

transport::Facts Task::facts() const {
  std::map<std::string, std::set<std::string>> seen;
  for (const std::unique_ptr<LinkRunner>& runner : runners_) {
    for (const auto& [key, value] : runner->link().facts()) seen[key].insert(value);
  }
  transport::Facts facts;
  for (const auto& [key, values] : seen) {
    for (const std::string& value : values) facts[key] += (facts[key].empty() ? "" : "|") + value;
  }
  std::size_t batch = 0;
  for (const std::unique_ptr<LinkRunner>& runner : runners_)
    batch = std::max(batch, runner->largest_batch());
  const bool sparse = !workload_.sparse.empty();
  if (batch > 0 && (sparse || workload_.batch > 1)) facts[kBatchFact] = std::to_string(batch);
  return facts;
}

results::Counters Task::counters() const {
  results::Counters total;
  for (const std::unique_ptr<LinkRunner>& runner : runners_)
    results::accumulate(total, runner->link().counters());
  return total;
}

std::vector<const transport::Region*> Task::regions() const {
  std::vector<const transport::Region*> regions;
  for (const std::unique_ptr<transport::Region>& buffer : buffers_) regions.push_back(buffer.get());
  return regions;
}

void Task::disconnect() {
  on_each_link([this](Thread&, std::uint32_t link) { runners_[link].reset(); });
}

}  // namespace psbench::bench
