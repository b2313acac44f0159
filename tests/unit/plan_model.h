// Runs a pattern's plan in one process, over links that do the least that a link may.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "psbench/bench/engine/verifier.h"
#include "psbench/bench/patterns/pattern.h"
#include "psbench/transport/link.h"

namespace psbench::bench {

struct ModelLinks {
  std::size_t capacity = 0;  ///< Messages that a sender may leave unread.
  /// Whether a payload is read, and lands, when it is sent, or only when it is received.
  bool eager = false;
  /// Whether a message arrives only while its sender is within a call of that link.
  bool needs_calls = false;
};

/// Throws std::logic_error for a deadlock or a broken rule of links, and VerificationError.
class PlanModel {
 public:
  /// `spoil_plan` may change each task's plan before it runs.
  PlanModel(const Workload& workload, const Pattern& pattern, ModelLinks links, std::uint64_t seed,
            const std::function<void(TaskPlan&)>& spoil_plan = {});
  PlanModel(const PlanModel&) = delete;
  PlanModel& operator=(const PlanModel&) = delete;
  ~PlanModel();

  struct Delivery {
    std::uint64_t link = 0;
    TaskId sender;
    std::uint32_t tensor = 0;
    Chunk chunk;
  };
  using Tamper = std::function<void(const Delivery& delivery, std::span<std::byte> payload)>;
  /// Lets a function see and change each payload as it is received.
  void tamper_with(Tamper tamper) { tamper_ = std::move(tamper); }

  /// All phases, with the links' ends taking turns at random.
  void run();

  using Words = std::vector<std::uint32_t>;
  /// The task's tensors of this name, as the last round left them.
  [[nodiscard]] std::vector<Words> tensors(TaskId task, const std::string& name) const;
  /// The payload of the timed rounds, by sender and receiver.
  using BytesByPair = std::map<std::pair<TaskId, TaskId>, std::uint64_t>;
  [[nodiscard]] const BytesByPair& bytes_by_pair() const { return bytes_by_pair_; }
  [[nodiscard]] std::uint64_t payload_bytes() const { return payload_bytes_; }
  [[nodiscard]] std::uint64_t most_in_flight() const { return most_in_flight_; }

 private:
  struct ModelTask;
  struct End;

  void run_phase(Steps Program::* steps, std::uint64_t first_round, std::uint64_t end_round);
  void refill(ModelTask& task);
  /// These functions return false if the end has to wait.
  bool advance(End& end);
  bool take_next(End& end);
  bool take_generated(End& end, const Step& step);
  bool take(End& end, const Step& step);
  bool transfer(End& end, const Step& step);
  bool send(End& end, const transport::Message& message);
  bool receive(End& end, const transport::Message& due, const Step& step, const Chunk& chunk);
  static void end_transfer(End& end, const Step& step);
  static bool flush(End& end);

  const Workload& workload_;
  const Pattern& pattern_;
  ModelLinks links_;
  Tamper tamper_;
  std::mt19937_64 random_;
  std::unique_ptr<kernels::Kernels> kernels_ = kernels::make_cpu_kernels();
  transport::Waiter waiter_{false};
  std::map<TaskId, std::unique_ptr<ModelTask>> tasks_;
  std::vector<std::unique_ptr<End>> ends_;
  BytesByPair bytes_by_pair_;
  bool warming_up_ = false;
  std::uint64_t events_ = 0;
  std::uint64_t payload_bytes_ = 0;
  std::uint64_t most_in_flight_ = 0;
};

}  // namespace psbench::bench
