#include "plan_model.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <stdexcept>

#include "psbench/transport/host_memory.h"

namespace psbench::bench {
namespace {

using kernels::kWordBytes;
using transport::Message;

void insist(bool kept, const char* rule) {
  if (!kept) throw std::logic_error(rule);
}

const Transfer* transfer_of(const Step& step) {
  if (const auto* send = std::get_if<step::Send>(&step)) return send;
  if (const auto* land = std::get_if<step::Land>(&step)) return land;
  return std::get_if<step::Add>(&step);
}

MessageKind kind_of(const Step& step) {
  if (const auto* signal = std::get_if<step::Signal>(&step)) return signal->kind;
  const auto* await = std::get_if<step::Await>(&step);
  return await != nullptr ? await->kind : MessageKind::Read;
}

Message signal_message(MessageKind kind, std::uint64_t round) {
  return {.tag = 4 * round + static_cast<std::uint64_t>(kind)};
}

}  // namespace

struct PlanModel::ModelTask {
  TaskPlan plan;
  std::deque<transport::PrivateRegion> buffers;
  std::deque<Tensor> tensors;
  std::vector<std::uint64_t> counters;
  std::size_t warm_links = 0;
  std::vector<std::uint64_t> started;      // Each link has started this many operations.
  std::vector<std::uint64_t> last_rounds;  // The clock has ended each pipeline with this round.

  [[nodiscard]] std::byte* destination(const WindowPlan& inbox, const Message& message) const {
    return at(inbox, {.offset = message.destination(), .size = message.size});
  }
  [[nodiscard]] std::byte* at(const WindowPlan& window, const Message& message) const {
    insist(message.offset + message.size <= window.size, "a payload lies within its window");
    return buffers.at(window.buffer).bytes().data() + window.offset + message.offset;
  }
};

struct PlanModel::End {
  ModelTask& task;
  std::uint32_t index;
  const LinkPlan& plan;
  Program program;
  Verifier verifier;
  End* peer = nullptr;

  std::deque<std::pair<Message, std::vector<std::byte>>> unread;  // Of what it has sent.
  std::uint32_t checksum = 0;                                     // The latest that it has sent.
  bool sending = false;
  bool in_call = false;
  std::uint64_t flushes_begun = 0;
  std::uint64_t flushes_ended = 0;

  const Steps* steps = nullptr;
  std::uint64_t round = 0;
  std::uint64_t end_round = 0;
  std::size_t step = 0;
  std::deque<Step> generated;  // These remain of the step, if that is a Generate.
  // Left of this step, with their first words and their passes.
  std::deque<std::tuple<Message, std::uint64_t, std::uint64_t>> messages;
  bool in_step = false;
  bool finished = false;

  [[nodiscard]] std::uint64_t& last_round() const { return task.last_rounds.at(plan.pipeline); }
};

PlanModel::PlanModel(const Workload& workload, const Pattern& pattern, ModelLinks links,
                     std::uint64_t seed, const std::function<void(TaskPlan&)>& spoil_plan)
    : workload_(workload), pattern_(pattern), links_(links), random_(seed) {
  std::map<std::pair<std::uint64_t, bool>, std::pair<TaskId, End*>> by_id;
  for (const TaskId id : workload.tasks()) {
    ModelTask& task =
        *(tasks_[id] = std::make_unique<ModelTask>(ModelTask{pattern.plan(id, Detail::Programs)}));
    if (spoil_plan) spoil_plan(task.plan);
    for (const std::uint64_t size : task.plan.buffer_sizes()) task.buffers.emplace_back(size);
    for (const TensorPlan& tensor : task.plan.tensors)
      task.tensors.emplace_back(tensor, task.buffers[tensor.buffer], *kernels_,
                                workload.verification);
    task.counters.resize(task.plan.counters);
    task.last_rounds.resize(task.plan.pipelines, UINT64_MAX);
    task.started.resize(task.plan.links.size());
    for (std::uint32_t link = 0; link < task.plan.links.size(); ++link) {
      const LinkPlan& plan = task.plan.links[link];
      ends_.push_back(
          std::make_unique<End>(End{task, link, plan, task.plan.programs[link],
                                    Verifier(workload.verification, *kernels_, false, waiter_)}));
      insist(by_id.try_emplace({plan.id, plan.listens}, id, ends_.back().get()).second,
             "a link's id is unique");
    }
  }
  for (const std::unique_ptr<End>& end : ends_) {
    const auto& [id, peer] = by_id.at({end->plan.id, !end->plan.listens});
    end->peer = peer;
    insist(end->plan.peer == id && end->plan.max_payload == peer->plan.max_payload &&
               end->plan.incoming.size == peer->plan.outbox.size &&
               end->plan.needs_progress == peer->plan.needs_progress,
           "a link's ends agree");
  }
}

PlanModel::~PlanModel() = default;

void PlanModel::run() {
  run_phase(&Program::fill, 0, 1);
  warming_up_ = workload_.warmup() > 0;
  run_phase(&Program::operation, 0, workload_.warmup());
  warming_up_ = false;
  payload_bytes_ = 0;
  run_phase(&Program::operation, workload_.warmup(), workload_.rounds());
  const std::uint64_t timed = payload_bytes_;
  run_phase(&Program::verify, workload_.rounds(), workload_.rounds() + 1);
  payload_bytes_ = timed;
}

std::vector<PlanModel::Words> PlanModel::tensors(TaskId task, const std::string& name) const {
  std::vector<Words> found;
  for (const Tensor& tensor : tasks_.at(task)->tensors) {
    if (tensor.plan().name != name) continue;
    Words& words = found.emplace_back(tensor.shard().words);
    std::copy_n(tensor.at(workload_.rounds() - 1), tensor.shard().bytes(),
                std::as_writable_bytes(std::span(words)).begin());
  }
  return found;
}

void PlanModel::run_phase(Steps Program::* steps, std::uint64_t first_round,
                          std::uint64_t end_round) {
  std::vector<End*> running;
  for (const std::unique_ptr<End>& end : ends_) {
    end->steps = &(end->program.*steps);
    // A pipeline that the clock has ended is verified for the rounds that it ran.
    const bool cut_short = end->last_round() < first_round;
    end->end_round = cut_short ? end->last_round() + 2 : end_round;
    end->round = end->steps->empty() ? end->end_round : end->end_round - (end_round - first_round);
    end->finished = false;
    running.push_back(end.get());
  }
  while (!running.empty()) {
    const std::uint64_t before = events_;
    std::shuffle(running.begin(), running.end(), random_);
    for (End* end : running) {
      // Some ends get far ahead of others.
      for (std::uint64_t turn = 1ULL << random_() % 8; turn > 0 && advance(*end); --turn) ++events_;
    }
    std::erase_if(running, [](const End* end) { return end->finished; });
    insist(events_ > before, "there is no deadlock");
  }
}

// As in the engine, a task does not wait for the other tasks to end their warm-up.
void PlanModel::refill(ModelTask& task) {
  for (const Program& program : task.plan.programs) {
    for (const Step& each : program.refill) {
      const auto& fill = std::get<step::Fill>(each);
      task.tensors.at(fill.tensor).fill(workload_.warmup(), pattern_.test_data(), fill, waiter_);
    }
  }
}

bool PlanModel::advance(End& end) {
  if (end.finished) return false;
  const bool was_in_call = std::exchange(end.in_call, false);
  const std::uint64_t flushes = end.flushes_begun;
  const bool ends_phase = end.round == end.end_round;
  // A link that needs no calls may end a flush while the peer has yet to read.
  const bool skips_flush = warming_up_ && !links_.needs_calls;
  if (!(ends_phase ? skips_flush || flush(end) : take_next(end))) {
    if (end.in_call != was_in_call || end.flushes_begun != flushes) ++events_;
    return false;
  }
  if (ends_phase) {
    end.finished = true;
    if (warming_up_ && ++end.task.warm_links == end.task.plan.links.size()) refill(end.task);
  } else if (!end.in_step && end.generated.empty() && ++end.step == end.steps->size()) {
    end.step = 0;
    if (end.round++ == end.last_round()) end.end_round = end.round;
  }
  return true;
}

bool PlanModel::take_next(End& end) {
  const Step& step = end.steps->at(end.step);
  const auto* generate = std::get_if<step::Generate>(&step);
  if (generate == nullptr) return take(end, step);
  if (end.generated.empty()) {
    generate->steps(end.round, {[&](const Step& next) { end.generated.push_back(next); }});
    return true;
  }
  if (!take_generated(end, end.generated.front())) return false;
  if (!end.in_step) end.generated.pop_front();
  return true;
}

bool PlanModel::take_generated(End& end, const Step& step) {
  ModelTask& task = end.task;
  if (const auto* raise = std::get_if<step::Raise>(&step)) {
    insist(raise->value >= task.counters.at(raise->counter), "a counter never falls");
    task.counters.at(raise->counter) = raise->value;
  } else if (const auto* reach = std::get_if<step::Reach>(&step)) {
    return task.counters.at(reach->counter) >= reach->value;
  } else if (const auto* stamp = std::get_if<step::StampPart>(&step)) {
    task.tensors.at(stamp->tensor).stamp(*stamp);
  } else if (const auto* unstamp = std::get_if<step::Unstamp>(&step)) {
    task.tensors.at(unstamp->tensor).unstamp(unstamp->word);
  } else if (!std::holds_alternative<step::CountTime>(step)) {
    return take(end, step);
  }
  return true;
}

bool PlanModel::take(End& end, const Step& step) {
  ModelTask& task = end.task;
  if (const auto* post = std::get_if<step::Post>(&step)) {
    ++task.counters.at(post->counter);
  } else if (const auto* wait = std::get_if<step::Wait>(&step)) {
    return task.counters.at(wait->counter) >= wait->target_in(end.round);
  } else if (const auto* fill = std::get_if<step::Fill>(&step)) {
    task.tensors.at(fill->tensor).fill(end.round, pattern_.test_data(), *fill, waiter_);
  } else if (const auto* copy = std::get_if<step::Copy>(&step)) {
    task.tensors.at(copy->tensor)
        .copy(end.round, task.tensors.at(copy->source), {copy->begin, copy->end});
  } else if (const auto* stamp = std::get_if<step::Stamp>(&step)) {
    task.tensors.at(stamp->tensor).stamp(end.round, *stamp);
  } else if (const auto* snapshot = std::get_if<step::Snapshot>(&step)) {
    end.verifier.snapshot(task.tensors.at(snapshot->tensor), task.tensors.at(snapshot->source),
                          end.round);
  } else if (const auto* check = std::get_if<step::SpotCheck>(&step)) {
    end.verifier.spot_check(task.tensors.at(check->tensor), end.round, *check);
  } else if (const auto* verify = std::get_if<step::Verify>(&step)) {
    std::vector<std::uint64_t> last_rounds = task.last_rounds;
    std::ranges::replace(last_rounds, UINT64_MAX, workload_.rounds() - 1);
    end.verifier.verify(task.tensors.at(verify->tensor),
                        {workload_.warmup(), end.round - workload_.warmup()},
                        verify->after(last_rounds));
  } else if (std::holds_alternative<step::Conclude>(step)) {
    if (end.round >= workload_.warmup() && end.round % 2 == 0 && random_() % 3 == 0)
      end.last_round() = end.round;
  } else if (std::holds_alternative<step::Start>(step) ||
             std::holds_alternative<step::Pace>(step)) {
    task.started[end.index] = end.round + 1;
  } else if (const auto* finish = std::get_if<step::Finish>(&step)) {
    const std::uint64_t started = std::max(task.started.at(finish->link), end.round + 1);
    most_in_flight_ = std::max(most_in_flight_, started - end.round);
  } else if (!std::holds_alternative<step::Pause>(step)) {
    return transfer(end, step);
  }
  return true;
}

bool PlanModel::transfer(End& end, const Step& step) {
  if (!std::exchange(end.in_step, true)) {
    if (const Transfer* moved = transfer_of(step)) {
      const Shard& shard = end.task.tensors.at(moved->tensor).shard();
      moved->for_each_run(shard, end.round, [&](const ChunkRun& chunks) {
        for (std::uint64_t index = 0; index < chunks.count; ++index) {
          const std::uint64_t begin = chunks.begin + index * chunks.words;
          end.messages.emplace_back(
              Message{4 * end.round, moved->offset_of(begin, shard, end.round),
                      chunks.words * kWordBytes, moved->displacement_of(begin, shard)},
              begin, chunks.pass);
        }
      });
    } else {
      end.messages.emplace_back(signal_message(kind_of(step), end.round), 0, 0);
      if (std::holds_alternative<step::SendChecksum>(step))
        end.checksum = end.verifier.take_checksum();
    }
  }
  if (end.messages.empty()) {
    if (links_.needs_calls && end.plan.needs_progress && !flush(end)) return false;
    end.in_step = false;
    return true;
  }
  const auto [message, word, pass] = end.messages.front();
  const bool sends = std::holds_alternative<step::Signal>(step) ||
                     std::holds_alternative<step::SendChecksum>(step) ||
                     std::holds_alternative<step::Send>(step);
  if (!(sends ? send(end, message)
              : receive(end, message, step,
                        {end.round, pass, word, word + message.size / kWordBytes})))
    return false;
  end.messages.pop_front();
  if (end.messages.empty()) end_transfer(end, step);
  return true;
}

void PlanModel::end_transfer(End& end, const Step& step) {
  std::deque<Tensor>& tensors = end.task.tensors;
  if (const auto* land = std::get_if<step::Land>(&step))
    end.verifier.end_transfer(tensors.at(land->tensor), *land);
  if (const auto* add = std::get_if<step::Add>(&step))
    end.verifier.end_transfer(tensors.at(add->tensor), *add);
  if (const auto* compare = std::get_if<step::CompareChecksum>(&step))
    end.verifier.compare_checksum(tensors.at(compare->tensor), end.round, end.peer->checksum);
}

bool PlanModel::send(End& end, const Message& message) {
  const bool duplex = message.size > 0 && message.size <= workload_.duplex_bytes;
  if (!std::exchange(end.sending, true)) {
    insist(duplex || end.peer->unread.empty(), "a link's ends take turns");
    insist(message.size <= end.plan.max_payload, "no payload exceeds the link's largest");
    std::vector<std::byte> copy;
    if (links_.eager && message.size > 0) {
      const std::byte* payload = end.task.at(end.plan.outbox, message);
      copy.assign(payload, payload + message.size);
      if (const WindowPlan inbox = end.peer->plan.inbox(); inbox.size > 0)
        std::memcpy(end.peer->task.destination(inbox, message), payload, message.size);
    }
    end.unread.emplace_back(message, std::move(copy));
    ++events_;
  }
  end.in_call = end.sending = end.unread.size() > std::max<std::size_t>(links_.capacity, duplex);
  return !end.sending;
}

bool PlanModel::receive(End& end, const Message& due, const Step& step, const Chunk& chunk) {
  const auto* add = std::get_if<step::Add>(&step);
  End& peer = *end.peer;
  if (peer.unread.empty() || (links_.needs_calls && !peer.in_call)) {
    end.in_call = true;
    return false;
  }
  const auto [message, copy] = std::move(peer.unread.front());
  peer.unread.pop_front();
  insist(message == due, "the message that comes is the one that is due");
  if (peer.last_round() == end.round) end.last_round() = end.round;
  if (message.size == 0) return true;
  insist((add == nullptr) == (end.plan.inbox().size > 0), "a link either lends or lands");
  payload_bytes_ += message.size;
  if (end.round >= workload_.warmup() && end.steps == &end.program.operation)
    bytes_by_pair_[{end.plan.peer, peer.plan.peer}] += message.size;
  const std::byte* payload = links_.eager ? copy.data() : peer.task.at(peer.plan.outbox, message);
  std::span<const std::byte> view(payload, message.size);
  std::vector<std::byte> tampered;
  if (tamper_) {
    tampered.assign(view.begin(), view.end());
    tamper_({end.plan.id, end.plan.peer, transfer_of(step)->tensor, chunk}, tampered);
    view = tampered;
  }
  std::deque<Tensor>& tensors = end.task.tensors;
  if (add != nullptr) {
    end.verifier.add(tensors.at(add->tensor), tensors.at(add->augend), *add, chunk, chunk.begin,
                     view);
    return true;
  }
  if (!links_.eager || tamper_)
    std::memcpy(end.task.destination(end.plan.inbox(), message), view.data(), view.size());
  const auto& land = std::get<step::Land>(step);
  end.verifier.landed(tensors.at(land.tensor), land, chunk);
  return true;
}

// The slowest that a link may be: it waits for the peer to receive everything, and flush too.
bool PlanModel::flush(End& end) {
  end.flushes_begun = end.flushes_ended + 1;
  end.in_call = !end.unread.empty() || end.peer->flushes_begun < end.flushes_begun;
  if (!end.in_call) ++end.flushes_ended;
  return !end.in_call;
}

}  // namespace psbench::bench
