#include "psbench/bench/workload/task.h"

#include <ctime>
#include <list>
#include <set>
#include <utility>

#include "psbench/bench/system/time.h"

namespace psbench::bench {
namespace {

// Of all tasks together, which makes a trace of about 20 MB at most.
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

struct Task::Thread {
  std::list<Tensor> tensors;
  std::unique_ptr<Exchange> exchange;
  std::unique_ptr<Lane> lane;
  results::Histogram latency;
  Exchange::Totals totals;
  Clock::duration elapsed{};
  Clock::duration cpu_before_start{};
};

Task::Task(const Workload& workload, TaskId id, transport::Endpoint& endpoint,
           kernels::Kernels& kernels, std::deque<transport::Waiter>& waiters)
    : workload_(workload),
      id_(id),
      endpoint_(endpoint),
      kernels_(kernels),
      waiters_(waiters),
      threads_(waiters.size()),
      lanes_(waiters.size()),
      crew_(waiters.size(), [&waiters] {
        for (transport::Waiter& waiter : waiters) waiter.cancel();
      }) {}

// Links go first: one thread's link may use another's tensor.
Task::~Task() {
  for (Thread& thread : threads_) thread.exchange.reset();
}

LaneParts Task::parts_for(std::uint32_t link) {
  const bool serves = id_.role == Role::Server;
  const std::uint32_t peer = workload_.peer_of(link);
  const std::uint32_t stream = workload_.stream_of(link);
  const std::uint32_t worker = serves ? peer : id_.index;
  const Shard shard = workload_.stripe(serves ? id_.index : peer, stream);
  Thread& thread = threads_[link];
  transport::Waiter& waiter = waiters_[link];

  const auto make_tensor = [this, shard, &thread](const char* name, transport::RegionUse use,
                                                  bool many_adders) -> Tensor& {
    return thread.tensors.emplace_back(
        name, workload_, shard, endpoint_.allocate(shard.bytes(), use), kernels_, many_adders);
  };
  const auto make_exchange = [=, this, &thread, &waiter](transport::Window outbox,
                                                         transport::Window inbox) -> Exchange& {
    auto made = endpoint_.make_link(
        {.id =
             (std::uint64_t{worker} * workload_.servers + shard.index) * workload_.streams + stream,
         .listens = serves,
         .outbox = outbox,
         .inbox = inbox,
         .incoming_extent = (serves ? workload_.pushes() : workload_.reads()) ? shard.bytes() : 0,
         .max_payload = shard.chunk * kernels::kElementBytes,
         .waiter = &waiter});
    const std::uint64_t spans = workload_.traced.count == 0 ? 0
                                                            : kMostSpans / 2 / workload_.workers /
                                                                  workload_.links_of(Role::Worker);
    thread.exchange = std::make_unique<Exchange>(std::move(made), shard, waiter, spans);
    return *thread.exchange;
  };
  return {workload_, worker, waiter, lanes_, make_tensor, make_exchange};
}

std::vector<std::string> Task::prepare() {
  if (id_.role == Role::Server) {
    crew_.run([this](std::uint32_t link) {
      if (workload_.peer_of(link) == 0 || workload_.replicated()) make_params(parts_for(link));
    });
  }
  std::vector<std::string> addresses(threads_.size());
  crew_.run([&](std::uint32_t link) {
    Thread& thread = threads_[link];
    Thread& owner_of_params =
        workload_.replicated() ? thread : threads_[workload_.link_to(0, workload_.stream_of(link))];
    thread.lane = id_.role == Role::Server
                      ? make_server_lane(parts_for(link), owner_of_params.tensors.front())
                      : make_worker_lane(parts_for(link));
    addresses[link] = thread.exchange->link().address();
  });
  return addresses;
}

void Task::connect_and_warm_up(const std::vector<std::string>& peer_addresses) {
  crew_.run([&](std::uint32_t link) {
    Thread& thread = threads_[link];
    thread.exchange->link().connect(peer_addresses.at(link));
    for (std::uint64_t round = 0; round < workload_.warmup(); ++round) thread.lane->operate(round);
    thread.exchange->link().flush();
    thread.lane->reset_overwritten();
    thread.exchange->take_totals();
  });
}

void Task::run(Clock::time_point start) {
  const Clock::duration cpu_before = cpu_time(CLOCK_PROCESS_CPUTIME_ID);
  crew_.run([&](std::uint32_t link) {
    Thread& thread = threads_[link];
    const std::uint64_t first = workload_.warmup();
    const std::uint64_t end = workload_.rounds();
    const Clock::duration cpu_at_call = cpu_time(CLOCK_THREAD_CPUTIME_ID);
    await_start(start, waiters_[link].may_spin());
    thread.cpu_before_start = cpu_time(CLOCK_THREAD_CPUTIME_ID) - cpu_at_call;

    Clock::time_point now = Clock::now();
    const Clock::duration late = now - start;
    Timeline& timeline = thread.exchange->timeline();
    for (std::uint64_t round = first; round < end; ++round) {
      if (workload_.traced.contains(round - first)) timeline.switch_on(start);
      timeline.record(Activity::Step, [&] {
        thread.lane->operate(round);
        return round - first;
      });
      timeline.switch_off();
      const Clock::time_point before = std::exchange(now, Clock::now());
      thread.latency.record(std::chrono::nanoseconds(now - before).count());
    }
    thread.elapsed = now - start;
    thread.totals = thread.exchange->take_totals();
    thread.totals.waiting += late;
    thread.exchange->link().flush();
  });
  cpu_time_ = cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
}

void Task::verify() {
  crew_.run([this](std::uint32_t link) { threads_[link].lane->verify(); });
}

void Task::rewind(std::uint64_t iters) {
  workload_.iters = iters;
  ++workload_.lap;
  crew_.run([this](std::uint32_t link) {
    Thread& thread = threads_[link];
    thread.lane->reset();
    thread.latency = {};
    thread.exchange->take_totals();
  });
}

Measurement Task::measurement() const {
  Measurement sum{.cpu_seconds = in_seconds(cpu_time_)};
  results::Histogram latency;
  for (const Thread& thread : threads_) {
    sum.link_seconds.push_back(in_seconds(thread.elapsed));
    sum.adding_seconds += in_seconds(thread.totals.adding);
    sum.waiting_seconds += in_seconds(thread.totals.waiting);
    sum.cpu_seconds -= in_seconds(thread.cpu_before_start);
    sum.received_bytes += thread.totals.received_bytes;
    latency.merge(thread.latency.sparse());
    if (workload_.traced.count > 0) sum.traces.push_back(thread.exchange->timeline().trace());
  }
  sum.latency = latency.sparse();
  return sum;
}

transport::Facts Task::facts() const {
  std::map<std::string, std::set<std::string>> seen;
  for (const Thread& thread : threads_) {
    for (const auto& [key, value] : thread.exchange->link().facts()) seen[key].insert(value);
  }
  transport::Facts facts;
  for (const auto& [key, values] : seen) {
    for (const std::string& value : values) facts[key] += (facts[key].empty() ? "" : "|") + value;
  }
  return facts;
}

std::vector<const transport::Region*> Task::regions() const {
  std::vector<const transport::Region*> regions;
  for (const Thread& thread : threads_) {
    for (const Tensor& tensor : thread.tensors) regions.push_back(tensor.window().region);
  }
  return regions;
}

void Task::disconnect() {
  crew_.run([this](std::uint32_t link) {
    threads_[link].lane.reset();
    threads_[link].exchange.reset();
  });
}

}  // namespace psbench::bench
