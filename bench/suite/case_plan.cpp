#include "psbench/bench/suite/case_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "psbench/bench/model/model.h"

namespace psbench::bench {
namespace {

using kernels::kElementBytes;

std::set<std::string> seated_in(const Layout& layout, const std::vector<Site>& sites,
                                std::string Whereabouts::* place) {
  std::set<std::string> places;
  for (const auto* seats : {&layout.servers, &layout.workers}) {
    for (const Seat& seat : *seats) places.insert(sites[seat.agent].where.*place);
  }
  return places;
}

void describe_model(const Workload& workload, results::Case& planned) {
  const results::Params& params = planned.params;
  const Model& model = find_model(params.model);
  results::ModelPlan& plan =
      planned.model.emplace(results::ModelPlan{model.size(), workload.elements});
  for (std::uint32_t server = 0; server < workload.servers; ++server) {
    for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
      const Shard stripe = workload.stripe(server, stream);
      stripe.for_each_batch([&](std::uint64_t begin, std::uint64_t end) {
        plan.messages += kernels::Range{begin, end, stripe.chunk}.count();
      });
      planned.chunk_bytes = std::max(planned.chunk_bytes, stripe.chunk * kElementBytes);
    }
    const auto held = static_cast<double>(workload.shard(server).elements);
    plan.imbalance =
        std::max(plan.imbalance, held * params.ps / static_cast<double>(plan.elements) - 1);
  }
  if (workload.elements != total_elements(model)) {
    planned.notes.push_back(
        fmt::format("--data-mb scales the model from its {} elements", total_elements(model)));
  }
  if (workload.servers < params.ps) {
    planned.notes.push_back(fmt::format("{} of {} servers hold nothing, and are not started",
                                        params.ps - workload.servers, params.ps));
  }
}

}  // namespace

bool on_one_host(const Layout& layout, const std::vector<Site>& sites) {
  return seated_in(layout, sites, &Whereabouts::host).size() == 1;
}

void describe_plan(const Job& job, const Layout& layout, const std::vector<Site>& sites,
                   results::Case& planned) {
  planned.chunk_bytes = job.workload.stripe(0, 0).chunk * kElementBytes;
  planned.warmup_iters = job.workload.warmup();
  planned.tasks.clear();
  for (const TaskId task : job.tasks()) {
    const Seat& seat = layout.seat_of(task);
    const bool listens = task.role == Role::Server && seat.port != 0;
    planned.tasks.push_back({.role = role_name(task.role),
                             .index = task.index,
                             .host = sites[seat.agent].host.name,
                             .port = listens ? std::optional(seat.port) : std::nullopt,
                             .bytes = job.workload.data_bytes(task)});
  }
  planned.notes.clear();
  if (!planned.params.model.empty()) describe_model(job.workload, planned);
  std::set<std::string> hosts;
  for (const Site& site : sites) hosts.insert(site.where.host);
  const std::size_t used = seated_in(layout, sites, &Whereabouts::host).size();
  if (used < hosts.size()) {
    planned.notes.push_back(fmt::format("{} of {} hosts have no task; raise --ps and --workers",
                                        hosts.size() - used, hosts.size()));
  }
  const auto machines = seated_in(layout, sites, &Whereabouts::machine);
  if (!machines.contains("") && machines.size() < used)
    planned.notes.emplace_back("hosts share a machine, so their traffic may cross no real network");
  if (sites.size() > 1 && hosts.size() == 1)
    planned.notes.emplace_back("all agents are on one host, so no traffic crosses a network");
}

void describe_pinning(const Job& job, const results::Host& host, const Topology& topology,
                      results::Case& planned) {
  std::vector<Posting> postings;
  for (const TaskId task : job.tasks()) postings.push_back({task});
  const PinPlan plan = job.plan(postings, topology.cpus(), host.cpu_quota);
  if (plan.note) planned.notes.push_back(*plan.note);
  for (std::size_t i = 0; i < postings.size(); ++i) {
    const std::set<int> cpus(plan.tasks[i].cpus.begin(), plan.tasks[i].cpus.end());
    planned.tasks[i].cpus = cpus.empty() ? host.cpus : std::vector<int>(cpus.begin(), cpus.end());
    planned.tasks[i].thread_cpus = plan.tasks[i].cpus;
  }
}

}  // namespace psbench::bench
