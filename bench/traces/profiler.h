// Reads the trace of PyTorch's profiler.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "psbench/bench/traces/trace_values.h"

namespace psbench::bench {

/// Keeps what the items of "traceEvents" say about communication.
class ProfilerEvents {
 public:
  explicit ProfilerEvents(RankTrace& trace) : trace_(trace) {}

  void add(const TraceJson& event);
  /// `info` is the trace's "distributedInfo". Throws UsageError if the trace cannot be replayed.
  void finish(const TraceJson& info);

 private:
  /// Gloo's calls give their sizes in elements, and often not their type.
  struct GlooCall {
    TraceRecord record;
    double inputs = 0;
    double outputs = 0;
    std::string type;
  };

  void add_described(const TraceJson& arguments, double time, std::vector<TraceRecord>& records);
  void add_group_of(const TraceJson& arguments, const std::string& name);
  void add_call(const std::string& name, const TraceJson& arguments, double time);
  void read_info(const TraceJson& info);
  [[nodiscard]] std::string type_of(const GlooCall& call) const;
  void take_gloo_calls();

  RankTrace& trace_;
  bool has_communication_ = false;
  bool uses_gloo_ = false;
  std::set<std::string> steps_;
  /// With NCCL, each operation is described by the call that starts it, and again by its kernel.
  std::vector<TraceRecord> described_calls_;
  std::vector<TraceRecord> described_kernels_;
  std::vector<GlooCall> gloo_calls_;
  /// The type of each tensor on which Gloo worked, by its elements and then by the time.
  std::map<std::pair<double, double>, std::string> gloo_types_;
};

}  // namespace psbench::bench
