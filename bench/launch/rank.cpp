#include "psbench/bench/launch/rank.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <boost/crc.hpp>

#include "psbench/bench/host/network.h"
#include "psbench/bench/layout/formats.h"
#include "psbench/transport/options.h"

namespace psbench::bench {
namespace {

struct RankVariables {
  const char* launcher;
  const char* rank;
  const char* size;
  const char* size_here;
};

// mpirun comes first, since it may run inside a Slurm step. A batch script has SLURM_PROCID and
// SLURM_NTASKS although it runs once, so only a step's own count will do.
constexpr std::array<RankVariables, 3> kRankVariables{{
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"},
}};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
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
                           "SLURM_STEP_ID", "PBS_JOBID"}) {
    all += variable(name) + " ";
  }
  return short_hash(all);
}

std::optional<Rank> rank_from(const RankVariables& names) {
  constexpr std::uint64_t kMostRanks = 1 << 20;
  // Slurm numbers its special steps, such as salloc's one shell, down from 2^32. The shell of
  // `srun --pty` is one person's too.
  constexpr std::uint64_t kFirstSpecialStep = 0xFFFFFFF0;
  const auto number = transport::parse_count(variable(names.rank));
  const std::uint64_t size = transport::parse_count(variable(names.size)).value_or(0);
  const bool special = std::string_view(names.launcher) == "srun" &&
                       (transport::parse_count(variable("SLURM_STEP_ID")) >= kFirstSpecialStep ||
                        !variable("SLURM_PTY_PORT").empty());
  if (!number || size < 2 || special) return std::nullopt;
  if (*number >= size || size > kMostRanks)
    throw UsageError(fmt::format("{} and {} do not fit together", names.rank, names.size));
  return Rank{.launcher = names.launcher,
              .number = static_cast<std::uint32_t>(*number),
              .cluster = {std::vector<ClusterHost>(size)},
              .job = job_key(),
              .all_here = transport::parse_count(variable(names.size_here)) == size};
}

std::optional<Rank> rank_from(const TfConfig& config) {
  if (config.own_job.empty() || config.members.size() < 2) return std::nullopt;
  Rank rank{.launcher = "TF_CONFIG", .cluster = config.apart(), .all_here = true};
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
  // Workers listen for no data, so the first one's port is free.
  if (const TfConfig::Member& first = config.members.front(); first.job != "ps" && first.port != 0)
    rank.meeting_address = fmt::format("[{}]:{}", first.host.name, first.port);
  return rank;
}

}  // namespace

std::optional<Rank> find_rank() {
  if (!variable("PSBENCH_ALONE").empty()) return std::nullopt;
  for (const RankVariables& names : kRankVariables) {
    if (auto rank = rank_from(names)) return rank;
  }
  for (const char* name : {"PMIX_RANK", "PALS_RANKID"}) {
    if (transport::parse_count(variable(name)) > 0) {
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

}  // namespace psbench::bench
