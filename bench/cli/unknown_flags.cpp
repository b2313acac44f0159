#include "psbench/bench/cli/unknown_flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "psbench/base/text.h"

namespace psbench::bench {
namespace {

std::string equivalent_of(const std::string& flag) {
  // Where the tools give a letter different meanings, the usual ones are named.
  static const std::vector<std::pair<std::vector<std::string>, const char*>> equivalents{
      {{"-n", "--num", "--iterations"}, "--iters N for the number of operations"},
      {{"-s", "--bytes", "--msg-size"},
       "--size SIZE for the size, or `psbench serve` for a server"},
      {{"--server"}, "`psbench serve`"},
      {{"-t", "--time"}, "--duration TIME for the time, or --in-flight N for a queue's depth"},
      {{"-D", "--duration"}, "`psbench run --duration TIME`"},
      {{"--bitrate", "--bandwidth", "--rate-limit"}, "--rate, such as --rate 10Gbit"},
      {{"-S", "--tos", "--dscp", "--tclass"},
       "--set tcp.tos=N or --set verbs.tos=N, where N is 4 times the DSCP, "
       "or --set verbs.sl=N for the service level"},
      {{"-P", "--parallel", "--streams", "-q", "--qp"},
       "--set TRANSPORT.streams=N for parallel streams"},
      {{"-u", "--udp"},
       "another tool for UDP, or --set verbs.timeout=N for a queue pair's timeout"},
      {{"-J", "--json", "--out-json"}, "--out - for JSON on standard output, or --out FILE"},
      {{"-l", "--length"}, "--chunk SIZE for the bytes in one message"},
      {{"-a", "--all", "-e", "--minbytes", "--maxbytes"}, "`psbench sweep --size 8..1G`"},
      {{"-b", "--bidir", "--bidirectional"},
       "--strategy sendrecv for both directions at once, --rate 10Gbit for a bit rate, or `psbench "
       "sweep --size 8..1G` for a range of sizes"},
      {{"-c", "--client", "-H", "--host"},
       "--connect HOST:PORT for a `psbench serve`, or --hosts A,B to start both ends by ssh"},
      {{"-f", "--hostfile", "--machinefile"}, "--cluster FILE for a file of hosts"},
      {{"-R", "--reverse"},
       "--strategy pull for the reverse direction, or --set verbs.connect=cm for rdma_cm"},
      {{"-p", "--port"}, "--connect HOST:PORT, or --starting-port PORT for the data's ports"},
      {{"-B", "--bind", "--bind-dev"}, "--interface NAME"},
      {{"-A", "--affinity"}, "--ps-cpus LIST and --worker-cpus LIST"},
      {{"-g", "--ngpus", "--use-cuda"}, "--memory cuda, with --workers N"},
      {{"--tx-depth"}, "--set verbs.depth=N for the send queue, or --in-flight N for operations"},
      {{"-i", "--interval"},
       "`psbench run --duration TIME --interval TIME` for a rate at intervals"},
      {{"-o", "--output", "--logfile"}, "--out FILE"},
      {{"-v", "-V"}, "--verbose, or `psbench --version`"},
      {{"-d", "--datatype"}, "--dtype TYPE for the elements, or --set KEY=VALUE for a device"},
      {{"-w", "--window", "-C", "--congestion", "-Z", "--zerocopy", "--ib-dev", "-x",
        "--gid-index"},
       "--set KEY=VALUE for a transport's options, which `psbench info` lists"}};
  for (const auto& [flags, own] : equivalents) {
    if (std::find(flags.begin(), flags.end(), flag) != flags.end()) return own;
  }
  return "";
}

}  // namespace

std::string explain_unknown_words(const std::vector<std::string>& words, const Command& command) {
  std::vector<std::string> known;
  for (const Flag& flag : command.flags) {
    if (flag.kind != Flag::Kind::Positional) known.push_back("--" + flag.name);
  }
  const bool measures = std::find(known.begin(), known.end(), "--transport") != known.end();
  std::vector<std::string> problems;
  for (const std::string& word : words) {
    if (!word.starts_with('-') || word.size() < 2) continue;
    const std::string flag = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
    std::string& problem =
        problems.emplace_back(fmt::format("`psbench {}` has no {}", command.name, flag));
    if (const std::string own = measures ? equivalent_of(flag) : ""; !own.empty()) {
      problem += ": use " + own;
    } else if (command.name == "serve" &&
               (flag == "-p" || flag == "--port" || flag == "-B" || flag == "--bind")) {
      problem += ": use --listen HOST:PORT";
    } else if (const auto close = nearest(flag, known)) {
      problem += fmt::format(": did you mean {}?", *close);
    }
  }
  if (problems.empty()) {
    problems.push_back(
        fmt::format("'{}' was not expected: a value follows its flag, and lists take "
                    "commas and no spaces",
                    fmt::join(words, " ")));
  }
  return fmt::format("{}; see --help", fmt::join(problems, "; "));
}

}  // namespace psbench::bench
