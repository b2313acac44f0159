#include "psbench/bench/cli/help.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace psbench::bench {
namespace {

const std::vector<Example>& all_examples() {
  static const std::vector<Example> all{
      {"run", "--transport shm --strategy pull --size 512M", "One case, in detail"},
      {"run", "--strategy allreduce --hosts a,b,c,d", "A ring across four hosts, over ssh"},
      {"run", "--connect b:7340 --strategy sendrecv",
       "Both directions at once, against `psbench serve`"},
      {"run", "--connect b:7340 --size 64 --rate 1000 --background '--strategy push'",
       "The latency of small requests beside bulk traffic"},
      {"serve", "--listen :7340", "Wait for another host, and print the command to run there"},
      {"sweep", "--transport all --out results.json", "Compare the transports that can run here"},
      {"sweep", "--size 8..1G", "Latency, rate and message rate against size"},
      {"sweep", "--ps 1..8 --set tcp.send=copy --set tcp.send=splice", "Every combination"},
      {"sweep", "--size 4k --rate 10k..160k --max-latency 1ms", "Latency against load"},
      {"reproduce", "--transport tcp,shm", "The original's experiments on two transports"},
      {"tune", "--model resnet50 --budget 30s", "The best --ps and --chunk for a model"},
      {"soak", "--duration 1h --ps 2 --kill ps:0@10m", "An hour, in which one server dies"},
      {"check", "--hosts gpu[01-64] --out check.html", "Find the bad hosts, NICs and pairs"},
      {"check", "--hosts gpu[001-512] --quick --min-rate 90Gbit --bad-hosts bad",
       "A short check with a floor"},
      {"report", "results.json --out results.html", "A page with the conclusion and charts"},
      {"import", "all_reduce.log --label nccl-2.28 --out run.json",
       "Another tool's log as a result file"},
      {"ab", "--baseline old/psbench --candidate new/psbench", "Whether a new build is slower"},
      {"ab", "--raw --baseline 'iperf3 -c a -t 2' --candidate 'iperf3 -c b -t 2'",
       "The same for any tool that `import` reads"},
      {"compare", "base.json new.json", "Whether a stored run is slower than another"},
      {"compare", "results.json --baseline tcp --candidate shm", "Two transports of one run"},
      {"trend", "history --out trend.html", "When each case's performance changed"},
      {"trend", "history --gate", "Fail if the newest run is part of a regression"}};
  return all;
}

}  // namespace

std::vector<Definition> environment_variables() {
  return {
      {"PSBENCH_TOKEN", "The secret of `psbench serve`, or of agents that meet at an address."},
      {"PSBENCH_MODULE_PATH", "More folders of transport modules, with colons between them."},
      {"PSBENCH_MAX_FILE_MB", "The largest file that is read, in place of the limit for its kind."},
      {"PSBENCH_ALONE", "If it is set, the variables of mpirun, srun and TF_CONFIG are ignored."}};
}

std::vector<Definition> exit_statuses() {
  return {{"0", "All went well."},
          {"1",
           "A case failed, a host could not be started, or output could not be written. `check` "
           "also gives 1 if it has no finding but left something unchecked."},
          {"2", "The command line or an input file is wrong, and nothing was measured."},
          {"3", "`ab`, `compare` or `trend --gate` found a regression, or `check` has a finding."},
          {"4", "A transport that was asked for by name cannot run here."},
          {"130", "psbench was interrupted, or the reader of its standard output went away."}};
}

std::vector<Command> documented_commands() {
  std::vector<Command> commands = all_commands();
  std::erase_if(commands, [](const Command& command) { return command.help.empty(); });
  return commands;
}

std::vector<Example> examples_of(const std::string& command) {
  std::vector<Example> chosen;
  for (const Example& example : all_examples()) {
    const bool first = chosen.empty() || chosen.back().command != example.command;
    if (command.empty() ? first : command == example.command) chosen.push_back(example);
  }
  return chosen;
}

std::string examples_text(const std::string& command) {
  std::string text;
  for (const Example& example : examples_of(command)) {
    text += fmt::format("{}\n  # {}\n  {}", text.empty() ? "Examples:" : "", example.purpose,
                        example.line());
  }
  return text;
}

std::vector<Flag> in_help_order(std::vector<Flag> flags) {
  constexpr std::array kCommon{"baseline", "candidate", "transport", "strategy", "size", "ps",
                               "workers",  "duration",  "hosts",     "connect",  "out",  "format"};
  std::vector<Flag> ordered;
  for (const char* name : kCommon) {
    const auto found = std::ranges::find(flags, std::string(name), &Flag::name);
    if (found == flags.end()) continue;
    ordered.emplace_back(*found).group = "Common";
    flags.erase(found);
  }
  using namespace help_group;
  for (const char* group :
       {"", kWorkload, kLoad, kDataPath, kSampling, kHosts, kCpus, kTraining, kJobs}) {
    std::copy_if(flags.begin(), flags.end(), std::back_inserter(ordered),
                 [&](const Flag& flag) { return flag.group == group; });
  }
  return in_group("Options", std::move(ordered));
}

std::vector<Flag> in_group(const std::string& group, std::vector<Flag> flags) {
  for (Flag& flag : flags) {
    if (flag.group.empty()) flag.group = group;
  }
  return flags;
}

}  // namespace psbench::bench
