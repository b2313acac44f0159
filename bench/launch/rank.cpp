#include "psbench/bench/launch/rank.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <boost/crc.hpp>

#include "psbench/base/units.h"
#include "psbench/bench/launch/cluster_files/formats.h"
#include "psbench/bench/machine/network.h"

namespace psbench::bench {
namespace {

struct RankVariables {
  const char* launcher;
  const char* rank;
  const char* size;
  const char* size_here = "";
  const char* master_prefix = nullptr;  // The prefix of MASTER_ADDR and MASTER_PORT, if they apply.
  const char* proof = nullptr;          // A variable that must be set too.
};

// The inner launcher comes first: torchrun may run under mpirun, and either in a Slurm step. A
// batch script has SLURM_PROCID and SLURM_NTASKS although it runs once, so only a step's own task
// count is used. Kubeflow's WORLD_SIZE counts the processes that torchrun would start, and
// PET_NNODES the pods.
constexpr std::array<RankVariables, 7> kRankVariables{{
    {"torchrun", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "", "TORCHELASTIC_RUN_ID"},
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"},
    {"kubeflow", "PET_NODE_RANK", "PET_NNODES", "", "PET_"},
    {"RANK", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", ""},
    {"indexed job", "JOB_COMPLETION_INDEX", "WORLD_SIZE", "", ""},
}};

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return boost::trim_copy(std::string(value != nullptr ? value : ""));
}

std::string short_hash(const std::string& text) {
  boost::crc_32_type crc;
  crc.process_bytes(text.data(), text.size());
  return fmt::format("{:08x}", crc.checksum());
}

std::string job_key() {
  std::string all;
  for (const char* name : {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "SLURM_JOB_ID",
                           "SLURM_STEP_ID", "PBS_JOBID", "TORCHELASTIC_RUN_ID", "MASTER_PORT"}) {
    all += variable(name) + " ";
  }
  return short_hash(all);
}

// torchrun's own store may be listening on MASTER_PORT, so ranks meet at the next port.
void meet_at_master(const std::string& prefix, Rank& rank) {
  constexpr std::uint16_t kUsualPort = 29500;
  const auto setting = [&](const std::string& name) {
    return variable(variable(prefix + name).empty() ? name : prefix + name);
  };
  std::string host = setting("MASTER_ADDR");
  if (host.empty()) return;
  const std::string text = setting("MASTER_PORT");
  const std::uint64_t port = text.empty() ? kUsualPort : parse_count(text).value_or(0);
  if (port == 0 || port >= UINT16_MAX)
    throw UsageError(fmt::format("MASTER_PORT cannot be '{}': use 1 to 65534", text));
  // Kubeflow may tell its first pod "localhost", and the others that pod's name.
  if (rank.number == 0 && !rank.all_here && !variable("KUBERNETES_SERVICE_HOST").empty())
    host = "0.0.0.0";
  if (host.find(':') != std::string::npos && !host.starts_with('[')) host = "[" + host + "]";
  rank.rendezvous_address = fmt::format("{}:{}", host, port + 1);
  rank.common_token = fmt::format("{} ranks of job {}", rank.cluster.hosts.size(), rank.job);
}

std::optional<Rank> rank_from(const RankVariables& names) {
  if (names.proof != nullptr && variable(names.proof).empty()) return std::nullopt;
  constexpr std::uint64_t kMostRanks = 1 << 20;
  // Slurm numbers its special steps, such as salloc's shell, down from 2^32. Neither those nor the
  // interactive shell of `srun --pty` count as ranks.
  constexpr std::uint64_t kFirstSpecialStep = 0xFFFFFFF0;
  const auto number = parse_count(variable(names.rank));
  const std::uint64_t size = parse_count(variable(names.size)).value_or(0);
  const bool special = std::string_view(names.launcher) == "srun" &&
                       (parse_count(variable("SLURM_STEP_ID")) >= kFirstSpecialStep ||
                        !variable("SLURM_PTY_PORT").empty());
  if (!number || size < 2 || special) return std::nullopt;
  if (*number >= size || size > kMostRanks)
    throw UsageError(fmt::format("{} and {} do not fit together", names.rank, names.size));
  Rank rank{.launcher = names.launcher,
            .number = static_cast<std::uint32_t>(*number),
            .cluster = {std::vector<ClusterHost>(size)},
            .job = job_key(),
            .all_here = parse_count(variable(names.size_here)) == size};
  if (names.master_prefix == nullptr) return rank;
  meet_at_master(names.master_prefix, rank);
  rank.starts_together = false;
  rank.yields_to_flags = true;
  return rank;
}

std::optional<Rank> rank_from(const TfConfig& config) {
  if (config.own_job.empty() || config.members.size() < 2) return std::nullopt;
  Rank rank{.launcher = "TF_CONFIG",
            .cluster = config.with_agent_per_member(),
            .all_here = true,
            .starts_together = false};
  std::string everyone;
  for (std::uint32_t i = 0; const TfConfig::Member& member : config.members) {
    if (member.job == config.own_job && member.index == config.own_index) rank.number = i;
    everyone += fmt::format("{}:{} ", member.host.name, member.port);
    rank.all_here = rank.all_here && is_loopback(member.host.name);
    ++i;
  }
  if (!rank.number && config.own_job != "evaluator") {
    throw UsageError(fmt::format("TF_CONFIG's task, {} {}, is not in its cluster", config.own_job,
                                 config.own_index));
  }
  rank.job = short_hash(everyone);
  // Workers never listen on the cluster's ports, so the first worker's port is free to meet at.
  if (const TfConfig::Member& first = config.members.front(); first.job != "ps" && first.port != 0)
    rank.rendezvous_address = fmt::format("[{}]:{}", first.host.name, first.port);
  return rank;
}

}  // namespace

void Rank::tie_to(const std::vector<std::string>& command_line) {
  if (starts_together) return;
  const std::string words = fmt::format("{}", fmt::join(command_line, "\n"));
  job = short_hash(job + words);
  if (!common_token.empty()) common_token += words;
}

std::optional<Rank> find_rank() {
  if (!variable("PSBENCH_ALONE").empty()) return std::nullopt;
  for (const RankVariables& names : kRankVariables) {
    if (auto rank = rank_from(names)) return rank;
  }
  for (const char* name : {"PMIX_RANK", "PALS_RANKID"}) {
    if (parse_count(variable(name)) > 0) {
      throw UsageError(fmt::format(
          "{} shows several ranks, but not how many; set PMI_RANK and PMI_SIZE, or start `psbench "
          "agent` on each and use --agents",
          name));
    }
  }
  const std::string tf_config = variable("TF_CONFIG");
  try {
    return tf_config.empty() ? std::nullopt : rank_from(parse_tf_config(tf_config));
  } catch (const BadLine& error) {
    throw UsageError(fmt::format("TF_CONFIG, {}", error.what()));
  }
}

std::optional<std::string> doubt_about_being_alone() {
  if (!variable("PSBENCH_ALONE").empty()) return std::nullopt;
  const auto size = parse_count(variable("WORLD_SIZE"));
  std::string oddity = size > 1 ? "WORLD_SIZE is set, but RANK is not" : "";
  for (const std::string name : {"RANK", "JOB_COMPLETION_INDEX"}) {
    if (!size && parse_count(variable(name))) oddity = name + " is set, but WORLD_SIZE is not";
  }
  if (oddity.empty()) return std::nullopt;
  return oddity +
         ", so this process runs alone, and measures its own host. To join the others, set "
         "both, and MASTER_ADDR; to run alone quietly, set PSBENCH_ALONE=1";
}

}  // namespace psbench::bench
