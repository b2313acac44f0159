#include "psbench/bench/engine/link_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "psbench/base/errors.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench {
namespace {

using transport::Message;
using transport::Run;

constexpr std::uint64_t kLastRoundBit = 1ULL << 31;

// A link that never has to wait still gives the thread's other links a turn: after this many
// bytes, or 64 small messages.
constexpr std::uint64_t kBytesInATurn = 256 << 10;
constexpr std::uint64_t kLeastBytesPerMessage = kBytesInATurn / 64;

// The receiver takes at most this much of a run at a time, so that it is checked while in cache.
constexpr std::uint64_t kBytesReceivedAtOnce = 256 << 10;
// The target of one-sided writes learns of a run only at its end. The first limit lets it check one
// run while the next is written. The second lets it tell a slow link from a stalled one.
constexpr std::uint64_t kLongestCheckedRun = 1 << 20;
constexpr std::uint64_t kLongestUncheckedRun = 8 << 20;

// A checksum travels in the upper half of a tag.
constexpr int kChecksumShift = 32;

// `--batch auto` gathers scattered blocks up to the size of a dense tensor's chunk on tcp.
constexpr std::uint64_t kBytesInAnAutoBatch = 1 << 20;
constexpr std::uint64_t kMostInAnAutoBatch = 256;

std::string describe_message(const Message& message) {
  constexpr std::array kNames{"a chunk", "a request", "an acknowledgement", "the end of a read"};
  return fmt::format("{} of round {} with {} bytes at offset {}",
                     kNames[message.tag % kNames.size()], message.tag >> kKindBits, message.size,
                     message.offset);
}

// The steps are inlined whole, so their failures are kept out of line.
[[noreturn, gnu::noinline]] void throw_unexpected(const Shard* shard, std::uint64_t word,
                                                  const Message& message, const Message& due) {
  throw VerificationError(fmt::format("verification failed{}: received {}, expected {}",
                                      shard != nullptr ? " " + shard->place_of(word) : "",
                                      describe_message(message), describe_message(due)));
}

[[noreturn, gnu::noinline]] void throw_bad_length(const Shard& shard, std::uint64_t word,
                                                  const char* unit, std::uint64_t length,
                                                  std::uint64_t most) {
  throw VerificationError(fmt::format("verification failed {}: the transport gave {} {} of {}",
                                      shard.place_of(word), length, unit, most));
}

// Returns how many of the run's messages fit in `bytes`, but at least one.
std::uint64_t messages_within(const Run& run, std::uint64_t bytes) {
  if (run.count == 1 || run.bytes() <= bytes) return run.count;
  return std::max<std::uint64_t>(bytes / run.first.size, 1);
}

}  // namespace

LinkRunner::LinkRunner(TaskState& task, std::uint32_t index, const LinkPlan& plan, Program program,
                       bool copies_payloads, std::unique_ptr<transport::Link> link,
                       transport::Waiter& waiter, FibreScheduler& scheduler, std::size_t spans)
    : task_(task),
      index_(index),
      program_(std::move(program)),
      link_(std::move(link)),
      moves_during_waits_(plan.needs_progress && task.cooperative),
      // A link that is not cooperative can make progress only in flush(), which may cost a round
      // trip.
      flushes_each_transfer_(plan.needs_progress && !task.cooperative),
      waiter_(waiter),
      scheduler_(scheduler),
      timeline_(waiter, spans),
      verifier_(task.workload.verification, task.kernels, task.on_gpu, waiter),
      copies_payloads_(copies_payloads),
      last_round_(task.last_rounds[plan.pipeline].round) {}

void LinkRunner::warm_up() {
  const std::uint64_t rounds = task_.workload.warmup();
  task_.starts[index_].set(0, now());
  for (std::uint64_t round = 0; round < rounds; ++round) run(program_.operation, round);
  link_->flush();
}

void LinkRunner::run_timed(Clock::time_point start) {
  const Workload& workload = task_.workload;
  const std::uint64_t first = workload.warmup();
  const std::uint64_t end = workload.rounds();
  const Clock::duration waited_before = waiter_.waited();
  const Clock::duration yielded_before = scheduler_.yielded();
  idle_ = {};
  Verifier::Times& times = verifier_.times() = {};
  received_bytes_ = received_chunks_ = 0;
  const auto began = now();
  task_.starts[index_].set(first, began);
  if (workload.seconds > 0) deadline_ = start + duration_of(workload.seconds);
  std::uint64_t round = first;
  for (; round < end && round <= last_round_; ++round) {
    if (workload.traced.contains(round - first)) timeline_.switch_on(start);
    timeline_.record(Activity::Operation, [&] {
      run(program_.operation, round);
      return round - first;
    });
    timeline_.switch_off();
  }
  const auto ended = now();
  totals_.elapsed = Clock::now() - start;
  timed_rounds_ = {first, round - first};
  totals_.received_bytes = received_bytes_;
  totals_.received_chunks = received_chunks_;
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
  link_->flush();
}

void LinkRunner::verify() {
  run(program_.verify, timed_rounds_.first + timed_rounds_.count);
  link_->flush();
}

void LinkRunner::prepare(const Steps& steps, std::uint64_t round) {
  totals_.latency = {};
  run(steps, round);
}

void LinkRunner::run(const Steps& steps, std::uint64_t round) {
  round_ = round;
  // A small operation takes a few hundred nanoseconds, of which calls would be a sixth.
  const auto take_inlined = [this](const auto& each) __attribute__((flatten)) { take(each); };
  for (const Step& next : steps) std::visit(take_inlined, next);
}

template <class Visit>
void LinkRunner::for_each_run(const Transfer& transfer, Visit visit) {
  const Shard& shard = tensor(transfer.tensor).shard();
  shard_ = &shard;
  const std::uint64_t tag = tag_of(MessageKind::Chunk, round_);
  const std::uint64_t base = transfer.offset_of(0, shard, round_);
  shard.for_each_run(transfer.begin, transfer.end, round_, [&](const ChunkRun& chunks) {
    visit(Run{{tag, base + chunks.begin * kernels::kWordBytes, chunks.words * kernels::kWordBytes},
              chunks.count},
          chunks);
  });
}

std::size_t LinkRunner::batch_for(const Shard& shard) const {
  if (task_.workload.batch != 0) return task_.workload.batch;
  if (!shard.scatter) return 1;
  return std::clamp<std::uint64_t>(kBytesInAnAutoBatch / kernels::kWordBytes / shard.chunk, 1,
                                   kMostInAnAutoBatch);
}

void LinkRunner::take(const step::Send& send) {
  const std::size_t most = batch_for(tensor(send.tensor).shard());
  const std::uint64_t mark = round_ == last_round_ ? kLastRoundBit : 0;
  if (most == 1) {
    send_runs(send, mark);
  } else {
    send_batches(send, mark, most);
  }
  totals_.largest_batch = std::max<std::size_t>(totals_.largest_batch, 1);
  end_transfer();
}

// Each run is sent only when the next is known, since the link must be told whether more follow.
void LinkRunner::send_runs(const step::Send& send, std::uint64_t mark) {
  Run previous{.count = 0};
  for_each_run(send, [&](const Run& run, const ChunkRun&) {
    if (previous.count > 0) send_run(previous, true);
    previous = run;
    previous.first.tag |= mark;
  });
  if (previous.count > 0) send_run(previous, false);
}

void LinkRunner::send_run(Run run, bool more) {
  std::uint64_t most = run.count;
  if (run.count > 1 && link_->writes_one_sided()) {
    const bool checked = task_.workload.verification == Verification::All;
    most = messages_within(run, checked ? kLongestCheckedRun : kLongestUncheckedRun);
  }
  // One span for a long run would not show when its parts left, nor when the link waited.
  if (timeline_.is_on()) most = messages_within(run, kBytesReceivedAtOnce);
  while (run.count > 0) {
    const Run part = run.take(most);
    share_thread(part.bytes());
    timeline_.record(Activity::Send, [&] {
      link_->send_run(part, more || run.count > 0, waiter_);
      return part.bytes();
    });
    waiter_.note_progress();
  }
}

// Batching adds no delay, since it gathers only chunks of this transfer, which are all ready.
void LinkRunner::send_batches(const step::Send& send, std::uint64_t mark, std::size_t most) {
  for_each_run(send, [&](Run run, const ChunkRun&) {
    run.first.tag |= mark;
    for (std::uint64_t index = 0; index < run.count; ++index) {
      if (batch_.size() == most) send_batch(true);
      if (batch_.empty()) share_thread(run.first.size * most);
      batch_.push_back(run.at(index));
      batch_bytes_ += run.first.size;
    }
  });
  if (!batch_.empty()) send_batch(false);
}

template <class Use>
void LinkRunner::receive_runs(const Transfer& transfer, Use use) {
  for_each_run(transfer, [&](Run due, const ChunkRun& chunks) {
    const std::uint64_t at_once = messages_within(due, kBytesReceivedAtOnce);
    for (std::uint64_t word = chunks.begin; due.count > 0;) {
      const std::uint64_t most = std::min(at_once, due.count);
      share_thread(0);
      Run run;
      timeline_.record(Activity::Receive, [&] {
        run = link_->receive_run(most);
        return run.bytes();
      });
      check_header(run.first, due.first, word);
      if (run.count == 0 || run.count > most) {
        throw_bad_length(*shard_, word, "chunks", run.count, most);
      }
      due.take(run.count);
      bytes_in_turn_ += run.bytes();
      received_bytes_ += run.bytes();
      received_chunks_ += run.count;
      const std::uint64_t begin = std::exchange(word, word + run.count * chunks.words);
      use(Chunk{round_, chunks.pass, begin, word});
      waiter_.note_progress();
    }
  });
}

template <class Use>
void LinkRunner::borrow(const Chunk& chunk, Use use) {
  for (std::uint64_t word = chunk.begin; word < chunk.end;) {
    const std::uint64_t bytes = (chunk.end - word) * kernels::kWordBytes;
    std::span<const std::byte> view;
    timeline_.record(Activity::Receive, [&] {
      view = link_->borrow();
      return 0;  // The chunk's bytes are counted with its header.
    });
    if (view.empty() || view.size() > bytes || view.size() % transport::kGranule != 0) {
      throw_bad_length(*shard_, word, "bytes", view.size(), bytes);
    }
    use(word, view);
    link_->release();
    word += view.size() / kernels::kWordBytes;
  }
}

void LinkRunner::take(const step::Land& land) {
  const Tensor& landing = tensor(land.tensor);
  receive_runs(land, [&](const Chunk& chunk) {
    if (!copies_payloads_) return verifier_.landed(landing, land, chunk);
    borrow(chunk, [&](std::uint64_t word, std::span<const std::byte> view) {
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
  receive_runs(add, [&](const Chunk& chunk) {
    borrow(chunk, [&](std::uint64_t word, std::span<const std::byte> view) {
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
  const std::uint64_t checksum = verifier_.take_checksum();
  send({.tag = checksum << kChecksumShift | tag_of(MessageKind::Read, round_)});
  end_transfer();
}

void LinkRunner::take(const step::CompareChecksum& compare) {
  Message message = receive();
  const auto checksum = static_cast<std::uint32_t>(message.tag >> kChecksumShift);
  message.tag &= UINT32_MAX;
  check_header(message, {.tag = tag_of(MessageKind::Read, round_)}, 0);
  verifier_.compare_checksum(tensor(compare.tensor), round_, checksum);
  end_transfer();
}

void LinkRunner::take(const step::Copy& copy) {
  tensor(copy.tensor).copy(round_, tensor(copy.source), {copy.begin, copy.end});
  task_.kernels.finish();  // The next step may send the copy.
  waiter_.note_progress();
}

void LinkRunner::take(const step::Signal& signal) {
  share_thread(0);
  send({.tag = tag_of(signal.kind, round_) | (round_ == last_round_ ? kLastRoundBit : 0)});
  end_transfer();
}

void LinkRunner::take(const step::Await& await) {
  share_thread(0);
  const Clock::duration waited_before = waiter_.waited();
  check_header(receive(), {.tag = tag_of(await.kind, round_)}, 0);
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
    link_->progress_until(done);
  }
  waiter_.until(done, [&] {
    if (!std::exchange(arranged, true)) arrange_waking();
    if (!done()) scheduler_.sleep_on({}, transport::Waiter::kNap);
  });
  idle_ += waiter_.waited() - waited_before;
}

void LinkRunner::take(const step::Wait& wait) {
  Counter& counter = task_.counters[wait.counter];
  const std::uint64_t target = wait.target_in(round_);
  timeline_.record(Activity::Wait, [&] {
    if (counter.reached(target)) return 0;
    // Most waits end while they still spin, so the watch is created only when it is needed.
    std::optional<Counter::Watch> watch;
    idle_until([&counter, target] { return counter.reached(target); },
               [&] { watch.emplace(counter, target, scheduler_); });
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

void LinkRunner::take(const step::SpotCheck& check) {
  verifier_.spot_check(tensor(check.tensor), round_, check);
}

void LinkRunner::take(const step::Verify& verify) {
  verifier_.verify(tensor(verify.tensor), timed_rounds_, verify);
}

void LinkRunner::take(const step::Pause& pause) {
  if (round_ < task_.workload.warmup()) return;
  const Clock::time_point end = Clock::now() + duration_of(pause.seconds);
  timeline_.record(Activity::Wait, [&] {
    std::optional<FibreScheduler::Waker> alarm;
    const auto over = [this, end] {
      waiter_.note_progress();
      return Clock::now() >= end;
    };
    idle_until(over, [&] { alarm.emplace(scheduler_, end); });
    return 0;
  });
}

void LinkRunner::take(const step::Conclude& /*conclude*/) {
  // The number of rounds must be odd; see Workload::warmup().
  if (round_ % 2 == 0 && Clock::now() >= deadline_) last_round_ = round_;
}

void LinkRunner::take(const step::Start& /*start*/) { task_.starts[index_].set(round_, now()); }

void LinkRunner::take(const step::Finish& finish) {
  const auto end = now();
  // Another core may have taken the start, and the two counters agree only to some cycles.
  const std::chrono::nanoseconds took = end - task_.starts[finish.link].of(round_);
  totals_.latency.record(std::max<std::int64_t>(took.count(), 0));
  task_.starts[index_].set(round_ + 1, end);
}

void LinkRunner::send_batch(bool more) {
  timeline_.record(Activity::Send, [&] {
    link_->send_batch(batch_, more);
    return batch_bytes_;
  });
  if (!link_->sent_unbatched())
    totals_.largest_batch = std::max(totals_.largest_batch, batch_.size());
  batch_.clear();
  batch_bytes_ = 0;
  waiter_.note_progress();
}

void LinkRunner::send(const Message& message) {
  timeline_.record(Activity::Send, [&] {
    link_->send(message);
    return message.size;
  });
}

Message LinkRunner::receive() {
  Message message;
  timeline_.record(Activity::Receive, [&] {
    message = link_->receive();
    return message.size;
  });
  return message;
}

void LinkRunner::check_header(Message message, const Message& due, std::uint64_t word) {
  if (message.tag == (due.tag | kLastRoundBit) && task_.workload.seconds > 0) {
    last_round_ = round_;
    message.tag = due.tag;
  }
  if (message != due) throw_unexpected(shard_, word, message, due);
}

void LinkRunner::end_transfer() {
  if (flushes_each_transfer_) link_->flush();
}

// Yields to the thread's other links when this one's turn is over. It is called before a message
// rather than after it, so that a Post that follows the message is not delayed.
void LinkRunner::share_thread(std::uint64_t bytes) {
  if (bytes_in_turn_ >= kBytesInATurn && scheduler_.shares_thread()) {
    scheduler_.end_turn();
    bytes_in_turn_ = 0;
  }
  bytes_in_turn_ += std::max(bytes, kLeastBytesPerMessage);
}

}  // namespace psbench::bench
