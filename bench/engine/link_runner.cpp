#include "psbench/bench/engine/link_runner.h"

#include <sys/prctl.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "psbench/bench/system/time.h"

namespace psbench::bench {

LinkRunner::LinkRunner(TaskState& task, std::uint32_t index, const LinkPlan& plan, Program program,
                       bool copies_payloads, std::unique_ptr<transport::Link> link,
                       transport::Waiter& waiter, FibreScheduler& scheduler, std::size_t spans)
    : task_(task),
      index_(index),
      program_(std::move(program)),
      moves_during_waits_(plan.needs_progress && task.cooperative),
      // A link that is not cooperative can make progress only in flush(), which may cost a round
      // trip.
      flushes_each_transfer_(plan.needs_progress && !task.cooperative),
      waiter_(waiter),
      scheduler_(scheduler),
      timeline_(waiter, spans),
      verifier_(task.workload.verification, task.kernels, task.on_gpu, waiter),
      copies_payloads_(copies_payloads),
      receives_(plan.incoming.size > 0),
      last_round_(task.last_rounds[plan.pipeline].round),
      io_(task.workload, plan, std::move(link), waiter, scheduler, timeline_, last_round_) {}

void LinkRunner::warm_up() {
  const std::uint64_t rounds = task_.workload.warmup();
  task_.starts[index_].set(0, now());
  for (std::uint64_t round = 0; round < rounds; ++round) run(program_.operation, round);
  link().flush();
}

void LinkRunner::run_timed(Clock::time_point start) {
  const Workload& workload = task_.workload;
  const std::uint64_t first = workload.warmup();
  const Clock::duration waited_before = waiter_.waited();
  const Clock::duration yielded_before = scheduler_.yielded();
  idle_ = {};
  Verifier::Times& times = verifier_.times() = {};
  io_.take_received();
  const auto began = now();
  task_.starts[index_].set(first, began);
  woke_ = began;
  start_ = began - (Clock::now() - start);
  if (workload.pacing) first_final_round_ = workload.rounds() - (workload.iters + 3) / 4;
  totals_.rounds = run_rounds(start) - first;
  const auto ended = now();
  totals_.elapsed = Clock::now() - start;
  timed_rounds_ = {first, totals_.rounds};
  if (workload.seconds > 0) last_round_ = first + totals_.rounds - 1;
  totals_.received = io_.take_received();
  const Clock::duration waited = waiter_.waited() - waited_before;
  totals_.blocked = waited - idle_;
  const Clock::duration yielded = scheduler_.yielded() - yielded_before;
  totals_.working = ended - began - waited - yielded - times.locked_out;
  // Preemption during a sampled call inflates the estimate, so scale it down to the working time.
  const Clock::duration sampled = times.adding.total() + times.verifying.total();
  const double scale =
      sampled > totals_.working ? in_seconds(totals_.working) / in_seconds(sampled) : 1;
  totals_.adding = duration_of(in_seconds(times.adding.total()) * scale);
  totals_.verifying = duration_of(in_seconds(times.verifying.total()) * scale);
  link().flush();
}

std::uint64_t LinkRunner::run_rounds(Clock::time_point start) {
  const Workload& workload = task_.workload;
  const std::uint64_t first = workload.warmup();
  const std::uint64_t end = workload.rounds();
  const bool must_agree = task_.must_agree_on_end;
  const std::size_t points = progress_points();
  ProgressCurve* curve = points > 0 ? &totals_.progress.emplace() : nullptr;
  if (curve != nullptr) curve->seconds.reserve(points);
  std::uint64_t round = first;
  while (round < end && round <= last_round_ && (!must_agree || may_begin(round))) {
    if (workload.traced.contains(round - first)) timeline_.switch_on(start);
    timeline_.record(Activity::Operation, [&] {
      run(program_.operation, round);
      return round - first;
    });
    timeline_.switch_off();
    ++round;
    if (curve != nullptr && round - first == curve->next_due())
      curve->add(seconds_since(start), points);
  }
  return round;
}

bool LinkRunner::may_begin(std::uint64_t round) {
  if (task_.limit.may_begin(round)) return true;
  wait_for(task_.limit.agreed(), 1);
  return task_.limit.may_begin(round);
}

// The curves give the workers' shares until the first of them ends, and the rate of background
// traffic during what may be a small part of its run.
std::size_t LinkRunner::progress_points() const {
  if (!receives_) return 0;
  if (task_.workload.is_endless()) return 256;
  return task_.workload.workers > 1 && !task_.pattern.accounting().lockstep ? 64 : 0;
}

void LinkRunner::verify() {
  run(program_.verify, timed_rounds_.first + timed_rounds_.count);
  link().flush();
}

void LinkRunner::prepare(const Steps& steps, std::uint64_t round) {
  totals_.latency.clear();
  totals_.lateness.clear();
  totals_.counted.clear();
  run(steps, round);
}

void LinkRunner::run(const Steps& steps, std::uint64_t round) {
  round_ = round;
  io_.begin_round(round);
  // A small operation takes a few hundred nanoseconds, of which calls would be a sixth.
  const auto take_inlined = [this](const auto& each) __attribute__((flatten)) { take(each); };
  for (const Step& next : steps) std::visit(take_inlined, next);
}

[[gnu::noinline]] void LinkRunner::take(const step::Generate& generate) {
  const auto take_each = [this](const Step& next) {
    std::visit([this](const auto& each) { take(each); }, next);
  };
  generate.steps(round_, {take_each});
}

void LinkRunner::take(const step::Send& send) {
  io_.send(send, tensor(send.tensor).shard());
  end_transfer();
}

void LinkRunner::take(const step::Land& land) {
  const Tensor& landing = tensor(land.tensor);
  io_.receive(land, landing.shard(), [&](const Chunk& chunk) {
    if (!copies_payloads_) return verifier_.landed(landing, land, chunk);
    io_.borrow(chunk, [&](std::uint64_t word, std::span<const std::byte> view) {
      timeline_.record(Activity::Receive, [&] {
        verifier_.land(landing, land, chunk, word, view);
        return 0;
      });
    });
  });
  verifier_.end_transfer(landing, land);
  end_transfer();
}

void LinkRunner::take(const step::Add& add) {
  Tensor& sum = tensor(add.tensor);
  io_.receive(add, sum.shard(), [&](const Chunk& chunk) {
    io_.borrow(chunk, [&](std::uint64_t word, std::span<const std::byte> view) {
      timeline_.record(Activity::Add, [&] {
        verifier_.add(sum, tensor(add.augend), add, chunk, word, view);
        return view.size();
      });
    });
  });
  verifier_.end_transfer(sum, add);
  end_transfer();
}

void LinkRunner::take(const step::Snapshot& snapshot) {
  verifier_.snapshot(tensor(snapshot.tensor), tensor(snapshot.source), round_);
}

void LinkRunner::take(const step::SendChecksum& /*send*/) {
  io_.send_checksum(verifier_.take_checksum());
  end_transfer();
}

void LinkRunner::take(const step::CompareChecksum& compare) {
  verifier_.compare_checksum(tensor(compare.tensor), round_, io_.receive_checksum());
  end_transfer();
}

void LinkRunner::take(const step::Copy& copy) {
  tensor(copy.tensor).copy(round_, tensor(copy.source), {copy.begin, copy.end});
  task_.kernels.finish();  // The next step may send the copy.
  waiter_.note_progress();
}

void LinkRunner::take(const step::Signal& signal) {
  io_.signal(signal.kind);
  end_transfer();
}

void LinkRunner::take(const step::Await& await) {
  const Clock::duration waited_before = waiter_.waited();
  io_.await(await.kind);
  if (await.kind == MessageKind::Request) idle_ += waiter_.waited() - waited_before;
  end_transfer();
}

void LinkRunner::take(const step::Post& post) {
  task_.kernels.finish();  // The link that waits may be on another GPU stream.
  task_.counters[post.counter].post();
}

// arrange_waking() is called once, before the first sleep.
template <class Done, class Arrange>
void LinkRunner::idle_until(Done done, Arrange arrange_waking) {
  const Clock::duration waited_before = waiter_.waited();
  bool arranged = moves_during_waits_;
  if (arranged) {
    arrange_waking();
    link().progress_until(done);
  }
  waiter_.until(done, [&] {
    if (!std::exchange(arranged, true)) arrange_waking();
    if (!done()) scheduler_.sleep_on({}, transport::Waiter::kNap);
  });
  idle_ += waiter_.waited() - waited_before;
}

void LinkRunner::wait_for(Counter& counter, std::uint64_t target) {
  if (counter.reached(target)) return;
  // Most waits end while they still spin, so the watch is created only when it is needed.
  std::optional<Counter::Watch> watch;
  idle_until([&counter, target] { return counter.reached(target); },
             [&] { watch.emplace(counter, target, scheduler_); });
}

// Background traffic that has been told to stop waits no longer.
void LinkRunner::sleep_until(transport::CycleClock::Time time) {
  std::optional<FibreScheduler::Waker> alarm;
  const auto over = [this, time] {
    waiter_.note_progress();
    return now() >= time || (task_.workload.is_endless() && task_.limit.is_over());
  };
  idle_until(over, [&] { alarm.emplace(scheduler_, Clock::now() + (time - now())); });
}

void LinkRunner::take(const step::Wait& wait) {
  take(step::Reach{wait.counter, wait.target_in(round_)});
}

void LinkRunner::take(const step::Raise& raise) {
  task_.kernels.finish();
  task_.counters[raise.counter].raise_to(raise.value);
}

void LinkRunner::take(const step::Reach& reach) {
  timeline_.record(Activity::Wait, [&] {
    wait_for(task_.counters[reach.counter], reach.value);
    return 0;
  });
}

void LinkRunner::take(const step::Fill& fill) {
  kernels::TestValues test_data = task_.pattern.test_data();
  test_data.origin = task_.workload.lap;
  tensor(fill.tensor).fill(round_, test_data, fill, waiter_);
}

void LinkRunner::take(const step::Stamp& stamp) {
  verifier_.stamp(tensor(stamp.tensor), round_, stamp);
}

void LinkRunner::take(const step::StampPart& stamp) {
  verifier_.stamp(tensor(stamp.tensor), stamp);
}

void LinkRunner::take(const step::Unstamp& unstamp) {
  tensor(unstamp.tensor).unstamp(unstamp.word);
}

void LinkRunner::take(const step::SpotCheck& check) {
  verifier_.spot_check(tensor(check.tensor), round_, check);
}

void LinkRunner::take(const step::Verify& verify) {
  std::vector<std::uint64_t> last_rounds;
  if (verify.weight) {
    for (const LastRound& last : task_.last_rounds) last_rounds.push_back(last.round);
  }
  verifier_.verify(tensor(verify.tensor), timed_rounds_, verify.after(last_rounds));
}

void LinkRunner::take(const step::Pause& pause) {
  if (round_ < task_.workload.warmup()) return;
  timeline_.record(Activity::Wait, [&] {
    sleep_until(now() + duration_of(pause.seconds));
    return 0;
  });
}

void LinkRunner::take(const step::Conclude& /*conclude*/) {
  // The number of rounds must be odd; see Workload::warmup().
  if (round_ % 2 == 0 && task_.limit.is_over()) last_round_ = round_;
}

void LinkRunner::take(const step::Start& /*start*/) { task_.starts[index_].set(round_, now()); }

void LinkRunner::take(const step::Pace& pace) {
  // A thread wakes from a sleep tens of microseconds late, so it spins through the last part.
  constexpr std::chrono::microseconds kWakeEarly{300};
  const Workload& workload = task_.workload;
  if (!arrivals_) {
    arrivals_ = std::make_unique<ArrivalSchedule>(workload.pacing.value_or(Pacing{}),
                                                  workload.iters, pace.schedule);
    ::prctl(PR_SET_TIMERSLACK, 1);  // By default, Linux may delay a timer by 50 us.
    totals_.lateness.record(0);     // This allocates the bins, and refill() discards the value.
  }
  if (first_final_round_ == UINT64_MAX) return take(step::Start{});
  const transport::CycleClock::Time due = start_ + duration_of(arrivals_->next());
  if (now() < due) {
    timeline_.record(Activity::Wait, [&] {
      if (waiter_.may_spin()) sleep_until(due - kWakeEarly);
      sleep_until(due);
      return 0;
    });
    woke_ = now();
  }
  totals_.lateness.record(std::chrono::nanoseconds(std::max(woke_, due) - due).count());
  task_.starts[index_].set(round_, due);
}

void LinkRunner::take(const step::Finish& finish) {
  const auto end = now();
  // Another core may have taken the start, and the two counters agree only to some cycles.
  const std::chrono::nanoseconds took = end - task_.starts[finish.link].of(round_);
  totals_.latency.record(std::max<std::int64_t>(took.count(), 0));
  if (const std::optional<Pacing>& pacing = task_.workload.pacing;
      pacing && round_ >= first_final_round_) {
    if (round_ == first_final_round_) first_final_end_ = end;
    totals_.least_final_latency = std::min(totals_.least_final_latency, took);
    totals_.fell_behind = in_seconds(end - first_final_end_) * pacing->operations_per_s >
                          static_cast<double>(round_ - first_final_round_);
  }
  task_.starts[index_].set(round_ + 1, end);
}

void LinkRunner::take(const step::CountTime& count) {
  if (count.total >= totals_.counted.size()) totals_.counted.resize(count.total + 1);
  const auto time = now();
  if (count.total > 0) totals_.counted[count.total] += time - counted_until_;
  counted_until_ = time;
}

void LinkRunner::end_transfer() const {
  if (flushes_each_transfer_) link().flush();
}

}  // namespace psbench::bench
