#include "psbench/bench/study/case_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "psbench/bench/spec/models/model.h"
#include "psbench/bench/spec/traffic_matrix.h"
#include "psbench/bench/study/job_report.h"
#include "psbench/results/report/text.h"

namespace psbench::bench {
namespace {

using kernels::kWordBytes;

std::set<std::string> distinct_places(const Layout& layout,
                                      const std::vector<AgentInfo>& agent_infos,
                                      std::string HostIdentity::* place) {
  std::set<std::string> places;
  for (const auto* locations : {&layout.servers, &layout.workers}) {
    for (const TaskLocation& location : *locations)
      places.insert(agent_infos[location.agent].where.*place);
  }
  return places;
}

// Returns a note if --dtype makes the model larger or smaller than its checkpoint.
std::optional<std::string> stored_type_note(const CaseSpec& spec, const Model& model) {
  std::uint64_t stored = 0;
  std::vector<std::string> types;
  for (const auto& [type, bytes] : model.stored_bytes) {
    stored += bytes;
    types.push_back(type);
  }
  const std::uint64_t each = kernels::element_bytes(spec.dtype);
  const std::uint64_t moved = each * model.elements();
  // A few small buffers of another type change nothing.
  if (stored == 0 || std::max(stored, moved) - std::min(stored, moved) <= stored / 100)
    return std::nullopt;
  return fmt::format("the model's {} elements were {} to {} bytes, {:.3g}x its own size{}",
                     fmt::join(types, " and "), moved > stored ? "widened" : "narrowed", each,
                     static_cast<double>(moved) / static_cast<double>(stored),
                     each > 2 && moved > stored ? "; --dtype bfloat16 moves 2" : "");
}

void describe_model(const CaseSpec& spec, const Workload& workload, const Pattern& pattern,
                    results::Case& planned) {
  const Model model = find_model(spec.model).in_elements(kernels::element_bytes(spec.dtype));
  results::ModelPlan& plan = planned.model.emplace(
      results::ModelPlan{model.as_dense().size(), scaled_to(model, spec.elements()).elements()});
  for (const Shard& stripe : pattern.stripes()) plan.messages += stripe.chunks();
  Sizes moved{0};
  for (std::uint32_t server = 0; server < workload.servers; ++server)
    moved.push_back(workload.bytes_with(server));
  if (const auto largest = static_cast<double>(std::ranges::max(moved)); largest > 0)
    plan.imbalance = largest * spec.servers / static_cast<double>(sum_of(moved)) - 1;
  if (plan.elements != model.elements()) {
    planned.notes.push_back(
        fmt::format("--data-mb scales the model from its {} elements", model.elements()));
  }
  if (const auto note = stored_type_note(spec, model)) planned.notes.push_back(*note);
  if (!model.sparse.empty() && !spec.has_servers()) {
    planned.notes.emplace_back("a collective takes sparse tensors as dense, and moves every row");
  }
}

void describe_matrix(const CaseSpec& spec, results::Case& planned) {
  const TrafficMatrix& matrix = find_matrix(spec.matrix);
  if (const std::uint64_t own = matrix.mean_words() * kWordBytes; own != spec.bytes) {
    planned.notes.push_back(
        fmt::format("--size scales the matrix, whose mean rank sends {} bytes", own));
  } else if (matrix.rounded) {
    planned.notes.emplace_back("the matrix's sizes were rounded up to multiples of 4 bytes");
  }
}

void describe_traffic(const CaseSpec& spec, const Workload& workload, const Pattern& pattern,
                      results::Case& planned) {
  if (workload.servers < spec.servers) {
    planned.notes.push_back(fmt::format("{} of {} servers hold nothing, and are not started",
                                        spec.servers - workload.servers, spec.servers));
  }
  if (!workload.algorithm.empty() && workload.words > 0) planned.algorithm = workload.algorithm;
  if (workload.bytes() != spec.bytes || spec.sizes_itself())
    planned.operation_bytes = workload.bytes();
  planned.pattern.emplace(find_strategy(spec.strategy).traits).segments =
      pattern.accounting().segments;
  if (!spec.matrix.empty()) describe_matrix(spec, planned);
  if (workload.sparse.empty()) return;
  results::Blocks& blocks = planned.blocks.emplace();
  for (const Shard& stripe : pattern.stripes()) {
    blocks.count += stripe.scatter.blocks();
    blocks.touched += stripe.scatter.touched();
  }
}

void describe_transport(const CaseSpec& spec, const Job& job, results::Case& planned) {
  const transport::Traits& traits = transport::find_traits(job.transport);
  planned.fact_keys = {traits.route_fact, traits.link_rate_fact, traits.port_facts,
                       traits.varying_facts, traits.window_options};
  if (spec.threads && !traits.cooperative) {
    planned.notes.push_back(fmt::format(
        "--threads has no effect: the {} module needs a thread for each link", job.transport));
  }
  if (job.workload.in_flight < spec.in_flight) {
    planned.notes.push_back(fmt::format(
        "at most {} operations are in flight, since each needs a copy of the vector; lower "
        "--data-mb for more",
        job.workload.in_flight));
  }
}

}  // namespace

void add_note(results::Case& measured, const std::string& note) {
  if (std::ranges::count(measured.notes, note) == 0) measured.notes.push_back(note);
}

bool on_one_host(const Layout& layout, const std::vector<AgentInfo>& agent_infos) {
  return distinct_places(layout, agent_infos, &HostIdentity::host).size() == 1;
}

std::optional<std::string> few_cpus_note(const std::vector<AgentInfo>& agent_infos) {
  std::map<std::string, std::set<int>> cpus_on_host;
  for (const AgentInfo& agent : agent_infos)
    cpus_on_host[agent.where.host].insert(agent.host.cpus.begin(), agent.host.cpus.end());
  for (const AgentInfo& agent : agent_infos) {
    const std::size_t usable = cpus_on_host[agent.where.host].size();
    if (usable == 0 || 2 * usable > agent.machine_cpus) continue;
    return fmt::format(
        "on {}, psbench may use only {} of the {} CPUs, which can lower the rate; ask the launcher "
        "for the whole host, as with `srun --whole --cpu-bind=none` or `mpirun --bind-to none`",
        agent.host.name, usable, agent.machine_cpus);
  }
  return std::nullopt;
}

void describe_plan(const CaseSpec& spec, const Job& job, const Layout& layout,
                   const std::vector<AgentInfo>& agent_infos, results::Case& planned) {
  const std::unique_ptr<Pattern> pattern = make_pattern(job.workload);
  planned.chunk_bytes = 0;
  for (const Shard& stripe : pattern->stripes())
    planned.chunk_bytes = std::max(planned.chunk_bytes, stripe.chunk * kWordBytes);
  planned.warmup_iters = job.workload.warmup();
  planned.tasks.clear();
  for (const TaskId task : job.workload.tasks()) {
    const TaskLocation& location = layout.location_of(task);
    planned.tasks.push_back(
        {.role = role_name(task.role),
         .index = task.index,
         .host = agent_infos[location.agent].host.name,
         .port = location.port != 0 ? std::optional(location.port) : std::nullopt,
         .bytes = job.workload.data_bytes(task)});
  }
  planned.notes.clear();
  if (job.workload.replay) {
    describe_job(spec, job.workload, planned);
  } else {
    if (!spec.model.empty()) describe_model(spec, job.workload, *pattern, planned);
    describe_traffic(spec, job.workload, *pattern, planned);
  }
  describe_transport(spec, job, planned);
  if (const auto note = few_cpus_note(agent_infos)) planned.notes.push_back(*note);
  std::set<std::string> hosts;
  for (const AgentInfo& agent_info : agent_infos) hosts.insert(agent_info.where.host);
  const std::size_t used = distinct_places(layout, agent_infos, &HostIdentity::host).size();
  planned.host_count = static_cast<std::uint32_t>(used);
  if (used < hosts.size()) {
    planned.notes.push_back(fmt::format("{} of {} hosts have no task; raise {}--workers",
                                        hosts.size() - used, hosts.size(),
                                        spec.has_servers() ? "--ps and " : ""));
  }
  const auto machines = distinct_places(layout, agent_infos, &HostIdentity::machine);
  if (!machines.contains("") && machines.size() < used)
    planned.notes.emplace_back("hosts share a machine, so their traffic may cross no real network");
}

void note_long_paths(results::Case& placed) {
  std::set<std::string> far;
  std::set<std::string> apart;
  std::set<std::string> down;
  for (const results::TaskRecord& task : placed.tasks) {
    const std::string pair =
        fmt::format("{} to {}", results::short_gpu_name(task), task.nic.value_or(""));
    if (task.nearer_down_port) {
      down.insert(fmt::format("{} in place of {} for {} ({})", task.nic.value_or(""),
                              *task.nearer_down_port, results::short_gpu_name(task),
                              task.gpu_nic_path.value_or("")));
      continue;
    }
    if (task.gpu_nic_path == name_of(PciPath::Sys)) far.insert(pair);
    for (const PciPath path : {PciPath::Phb, PciPath::Node}) {
      if (task.gpu_nic_path == name_of(path)) apart.insert(pair);
    }
  }
  const auto note = [&](const std::set<std::string>& pairs, const char* text) {
    if (!pairs.empty()) add_note(placed, fmt::format(fmt::runtime(text), fmt::join(pairs, ", ")));
  };
  note(down,
       "a port that is down makes a path longer, which can slow GPUDirect: {}; check its cable and "
       "its switch port");
  note(
      far,
      "these paths cross the sockets or NUMA nodes (SYS), where GPUDirect is several times slower, "
      "or refused: {}; choose GPUs beside a NIC with --gpus");
  note(apart,
       "these paths go through the CPU's root complex (PHB or NODE), which can slow GPUDirect: {}; "
       "`psbench info` shows whether any GPU shares a switch with a NIC");
}

}  // namespace psbench::bench
