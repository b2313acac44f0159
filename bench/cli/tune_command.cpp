#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <iostream>
#include <set>

#include "psbench/bench/cli/host_flags.h"
#include "psbench/bench/cli/measuring.h"
#include "psbench/bench/error.h"
#include "psbench/bench/suite/other_psbench.h"
#include "psbench/bench/suite/parameters.h"
#include "psbench/bench/suite/tuning.h"
#include "psbench/results/text_file.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

// The user's list for a parameter, each value in a case of its own. The flag is then removed.
std::vector<results::Params> take_list(Arguments& arguments, const std::string& flag,
                                       const std::string& fallback) {
  const Axis axis{flag, results::split_trimmed(arguments.text(flag).value_or(fallback), ',')};
  arguments.given.erase(flag);
  return combine({{axis}});
}

std::uint64_t chunk_order(const std::string& chunk) {
  return chunk == "auto" ? 0 : transport::parse_bytes(chunk).value_or(UINT64_MAX);
}

// The search begins at the transport's own choice, or the nearest below it.
void order_chunks(const std::string& transport, bool add_usual, TuningSettings& settings) {
  std::string usual;
  try {
    const std::uint64_t bytes = transport::find_transport(transport).describe().auto_chunk;
    usual = bytes == 0 ? "whole" : transport::format_bytes(bytes);
  } catch (const transport::Unavailable&) {
    return;  // The case will be skipped, with the reason.
  }
  std::vector<std::string>& chunks = settings.chunks;
  if (add_usual && std::find(chunks.begin(), chunks.end(), usual) == chunks.end())
    chunks.push_back(usual);
  std::sort(chunks.begin(), chunks.end(),
            [](const auto& a, const auto& b) { return chunk_order(a) < chunk_order(b); });
  settings.first_chunk = chunks.front();
  for (const std::string& chunk : chunks) {
    if (chunk_order(chunk) <= chunk_order(usual)) settings.first_chunk = chunk;
  }
}

std::string shell_quoted(const std::string& word) {
  const auto plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("-_=.,:/@").find(c) != std::string::npos;
  };
  if (std::all_of(word.begin(), word.end(), plain)) return word;
  return "'" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
}

std::vector<std::string> host_words(const Arguments& arguments) {
  std::vector<std::string> words;
  for (const Flag& flag : host_flags()) {
    for (const std::string& value : arguments.all(flag.name))
      words.push_back("--" + flag.name + (flag.kind == Flag::Kind::Switch ? "" : "=" + value));
  }
  return words;
}

std::string advice(const results::Report& report, const std::set<std::string>& given_keys,
                   const std::vector<std::string>& hosts) {
  const results::Case& winner = *report.entries().front().result;
  if (winner.status != results::status::kOk) return results::render_table(report);
  std::vector<std::string> words = flags_for(winner.params, given_keys);
  words.insert(words.end(), hosts.begin(), hosts.end());
  std::transform(words.begin(), words.end(), words.begin(), shell_quoted);
  return fmt::format("{}\nThe fastest on fresh runs:\n\n    psbench run {}\n",
                     results::render_table(report), fmt::join(words, " "));
}

void conduct_tuning(TuningSettings settings, Runner& runner, results::Document& document) {
  if (document.cases.front().status != results::status::kPlanned) return;
  const results::Params base = document.cases.front().params;

  settings.elapsed = [start = Clock::now()] { return seconds_since(start); };
  settings.say = [](const std::string& line) { std::cerr << line << "\n"; };
  settings.measure = [&runner](results::Case& trial) {
    try {
      if (trial.repetitions.empty()) runner.plan(trial);
    } catch (const UsageError& error) {
      std::cerr << fmt::format("ps={} chunk={}: {}\n", trial.params.ps, trial.params.chunk,
                               error.what());
      return false;
    }
    if (trial.status == results::status::kPlanned) runner.measure(trial);
    return true;
  };
  document.cases = tune(base, settings);
}

Measuring prepare_tuning(Arguments& arguments, const Grid& defaults) {
  TuningSettings settings{.budget_seconds = arguments.seconds("budget", 60, 0)};
  std::string counts = "1..64";
  for (const Axis& axis : defaults) {
    if (axis.key == "ps") counts = fmt::format("1..{0},{0}", axis.values.front());
  }
  for (const results::Params& each : take_list(arguments, "ps", counts))
    settings.counts.push_back(each.ps);
  const bool chunks_given = arguments.has("chunk");
  for (const results::Params& each :
       take_list(arguments, "chunk", "16KiB,64KiB,256KiB,1MiB,4MiB,16MiB")) {
    settings.chunks.push_back(each.chunk);
  }
  std::sort(settings.counts.begin(), settings.counts.end());
  arguments.given["ps"] = {std::to_string(settings.counts.front())};

  CaseChoice choice = read_one_case(arguments, defaults);
  choice.given_keys.insert("chunk");
  order_chunks(choice.cases.front().transport, !chunks_given, settings);
  return {
      .choice = choice,
      .method = {{"tune_budget", fmt::format("{}", settings.budget_seconds)}},
      .conduct = [settings](Runner& runner, results::Document& document,
                            const auto& /*save*/) { conduct_tuning(settings, runner, document); },
      .render = [keys = choice.given_keys, hosts = host_words(arguments)](
                    const results::Report& report) { return advice(report, keys, hosts); }};
}

}  // namespace

Command tune_command() {
  std::vector<Flag> flags = case_flags(false);
  for (Flag& flag : flags) {
    if (flag.name == "ps") flag.help = "The counts to try, in turn (1..64)";
    if (flag.name == "chunk") flag.help = "The sizes to try (16KiB to 16MiB, in steps of four)";
  }
  flags.push_back({"budget", "SECONDS", "The time to spend (60)"});
  return measuring_command("tune", "Find the fastest number of servers and chunk size", flags,
                           prepare_tuning);
}

}  // namespace psbench::bench
