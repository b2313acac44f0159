#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>

#include <algorithm>
#include <utility>
#include "psbench/base/text.h"
#include "psbench/base/text_file.h"
#include "psbench/bench/launch/connected_agents.h"
#include "psbench/bench/launch/launchers.h"
#include "psbench/bench/launch/remote_setup.h"
#include "psbench/bench/launch/search_paths.h"
#include "psbench/bench/system/scratch_folder.h"
#include "psbench/bench/system/secret.h"
#include "psbench/bench/system/shell_command.h"
#include "psbench/bench/system/subprocess.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kLongestCommand{20};
constexpr std::uint64_t kMebibytesForAgent = 128;

constexpr const char* kRemoveJobs =
    R"(exec >/dev/null 2>&1; read -r _; condor_rm -constraint "$1"; )"
    R"(for _ in $(seq 50); do )"
    R"(condor_q -constraint "$1" -af ProcId | grep -q . || break; )"
    R"(sleep 0.2; done; rm -rf -- "$2")";

// A helper process that removes the jobs and their folder when its input closes. That happens even
// if psbench gets SIGKILL.
class JobRemover {
 public:
  JobRemover(const std::string& jobs, const fs::path& folder)
      : process_({.program = "/bin/sh",
                  .arguments = {"sh", "-c", kRemoveJobs, "psbench-janitor", jobs, folder},
                  .input = line_.theirs.get(),
                  .tie = Subprocess::Tie::Survivor}) {}
  JobRemover(const JobRemover&) = delete;
  JobRemover& operator=(const JobRemover&) = delete;
  ~JobRemover() {
    line_.ours = {};
    process_.finish(Clock::now() + kLongestCommand);
  }

 private:
  DescriptorPair line_ = DescriptorPair::sockets();
  Subprocess process_;
};

// Formats the variables in the syntax that HTCondor's `environment` takes between double quotes.
std::string condor_environment() {
  auto variables = transport_variables();
  // The agent may need this path to load psbench's own libraries, before it can connect to get it.
  variables.insert(search_paths().extract(kLibraryPath));
  std::string text;
  for (const auto& [name, value] : variables) {
    text += name + "='";
    for (const char c : value) {
      const bool doubled = c == '\'' || c == '"';
      text += c == '$' ? "$(DOLLAR)" : std::string(doubled ? 2 : 1, c);
    }
    text += "' ";
  }
  return text;
}

class CondorAgents final : public ConnectedAgents {
 public:
  CondorAgents(std::size_t jobs, const AgentNeeds& needs,
               const std::vector<std::string>& submit_lines, RendezvousSettings settings)
      : jobs_(jobs), needs_(needs) {
    settings.folder = folder_.path();
    settings.search_paths.clear();  // The jobs carry the modules, and the library path.
    Rendezvous rendezvous(settings);
    submit(rendezvous.invitation().filename(), submit_lines, settings.seconds);
    agents_ = rendezvous.wait_for(jobs, [this] { check_queue(); });
    if (agents_.size() < jobs) {
      tolerate_missing(fmt::format("only {} of {} HTCondor jobs connected in {:g} s; ask for "
                                   "fewer, or raise --start-timeout",
                                   agents_.size(), jobs, settings.seconds),
                       settings);
      agents_.resize(jobs);
    }
  }

  // Close the connections first, so that the agents exit by themselves before condor_rm runs.
  ~CondorAgents() override { agents_.clear(); }

 private:
  // Every file has a fixed name in one folder, so no path of the user's is in the description.
  void submit(const std::string& invitation, const std::vector<std::string>& submit_lines,
              double seconds) const {
    fs::create_directory(folder_.path() / "modules");
    for (const auto& [name, file] : program_files()) fs::copy_file(file, folder_.path() / name);
    std::ofstream(folder_.path() / "agents.sub") << fmt::format(
        "executable = psbench\n"
        "arguments = agent --meet . --start-timeout {seconds:.0f}\n"
        "environment = \"{environment}\"\n"
        "should_transfer_files = YES\n"
        "transfer_input_files = modules, {invitation}\n"
        "transfer_output_files = \"\"\n"
        "error = errors.$(Process)\n"
        "request_cpus = {cpus}\n"
        "request_memory = {mebibytes}\n"
        "batch_name = psbench\n"
        "periodic_remove = JobStatus != 2 && time() - QDate > {seconds:.0f}\n"
        "+PsbenchRun = \"{run}\"\n"
        "{own_lines}\n"
        "queue {jobs}\n",
        fmt::arg("seconds", seconds + 1), fmt::arg("environment", condor_environment()),
        fmt::arg("invitation", invitation), fmt::arg("run", run_),
        fmt::arg("own_lines", fmt::join(submit_lines, "\n")), fmt::arg("jobs", jobs_),
        fmt::arg("cpus", needs_.cpus),
        fmt::arg("mebibytes", (needs_.memory_bytes >> 20) * 5 / 4 + kMebibytesForAgent));
    const ShellOutcome outcome = run_shell_command(
        "exec env", {"-C", folder_.path(), "condor_submit", "agents.sub"}, kLongestCommand);
    if (outcome.status != 0)
      throw LaunchFailure(fmt::format("condor_submit failed: {}", last_line(outcome.errors)));
  }

  // Throws if a job is held or has ended, since its agent will never connect.
  void check_queue() const {
    const ShellOutcome queue = run_shell_command(
        "exec condor_q", {"-constraint", constraint(), "-af", "JobStatus", "HoldReason"},
        kLongestCommand);
    for (const std::string& job : split_trimmed(queue.output, '\n')) {
      if (job.starts_with("5 ")) throw LaunchFailure("HTCondor holds a job: " + job.substr(2));
    }
    const auto queued = std::count(queue.output.begin(), queue.output.end(), '\n');
    if (queue.status != 0 || std::cmp_equal(queued, jobs_)) return;
    std::string last_error;
    for (std::size_t job = 0; job < jobs_ && last_error.empty(); ++job) {
      const fs::path errors = folder_.path() / fmt::format("errors.{}", job);
      if (fs::exists(errors)) last_error = last_line(read_text_file(errors, kLaunchersFile));
    }
    throw LaunchFailure("an HTCondor job ended before the run began" +
                        (last_error.empty() ? "" : ": " + last_error));
  }

  [[nodiscard]] std::string constraint() const { return fmt::format("PsbenchRun == \"{}\"", run_); }

  std::size_t jobs_;
  AgentNeeds needs_;
  std::string run_ = random_token();
  ScratchFolder folder_{fs::temp_directory_path()};
  JobRemover job_remover_{constraint(), folder_.path()};
};

}  // namespace

std::unique_ptr<Agents> launch_on_condor(std::size_t jobs, const AgentNeeds& needs,
                                         const std::vector<std::string>& submit_lines,
                                         RendezvousSettings settings) {
  return std::make_unique<CondorAgents>(jobs, needs, submit_lines, std::move(settings));
}

}  // namespace psbench::bench
