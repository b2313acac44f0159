#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iostream>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/bench/cli/host_flags.h"
#include "psbench/bench/cli/measuring.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/study/make_job.h"
#include "psbench/bench/study/tuning.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

// Makes a case of each value in the user's list for a parameter, and removes that flag.
std::vector<CaseSpec> take_list(Arguments& arguments, const std::string& flag,
                                const std::string& fallback) {
  const Axis axis{flag, split_trimmed(arguments.text(flag).value_or(fallback), ',')};
  arguments.given.erase(flag);
  return combine({{axis}});
}

using Chunk = std::optional<std::uint64_t>;

std::string chunk_name(Chunk chunk) { return parameter_named("chunk").text({.chunk = chunk}); }

std::uint64_t chunk_order(Chunk chunk) {
  return chunk == kWholeShard ? UINT64_MAX : chunk.value_or(0);
}

CaseSpec spec_of(CaseSpec base, const results::Params& trial) {
  base.servers = trial.ps();
  parameter_named("chunk").set(base, trial.text("chunk"));
  return base;
}

// The search begins at the transport's own choice, or the nearest below it.
void order_chunks(const CaseSpec& base, std::vector<Chunk> chunks, bool add_usual,
                  TuningSettings& settings) {
  Chunk usual;
  try {
    usual = auto_chunk_for(base);
  } catch (const transport::Unavailable&) {
    return;  // The case will be skipped, with the reason.
  }
  if (add_usual && std::ranges::count(chunks, usual) == 0) chunks.push_back(usual);
  std::ranges::sort(chunks, {}, chunk_order);
  for (const Chunk chunk : chunks) {
    settings.chunks.push_back(chunk_name(chunk));
    if (chunk == chunks.front() || chunk_order(chunk) <= chunk_order(usual))
      settings.first_chunk = chunk_name(chunk);
  }
}

std::vector<std::string> host_words(const Arguments& arguments) {
  std::vector<std::string> words;
  for (const Flag& flag : host_flags()) {
    for (const std::string& value : arguments.all(flag.name))
      words.push_back("--" + flag.name + (flag.kind == Flag::Kind::Switch ? "" : "=" + value));
  }
  return words;
}

// The cases must be sorted from the fastest.
std::string verdict_on(const std::vector<const results::Case*>& ranked) {
  const results::Case& winner = *ranked.front();
  std::vector<std::string> tied;
  for (const results::Case* rival : ranked) {
    const results::Outcome outcome = outcome_of(winner, *rival);
    if (outcome == results::Outcome::TooFewLaunches)
      return "There were too few launches to rank these; raise --budget. To run the first";
    if (outcome == results::Outcome::Tie)
      tied.push_back(
          fmt::format("ps={} chunk={}", rival->params.ps(), rival->params.text("chunk")));
  }
  if (tied.size() == 1) return "The fastest on fresh runs";
  return fmt::format("These tie on fresh runs: {}. To run the first", fmt::join(tied, "; "));
}

results::Page tuning_page(const results::Report& report, const CaseSpec& base,
                          const std::set<std::string>& given_keys,
                          const std::vector<std::string>& hosts) {
  std::vector<const results::Case*> ranked;
  for (const results::Entry* entry : report.all()) {
    const results::Case& each = *entry->result;
    if (each.status == results::status::kOk && results::may_be_ranked(each))
      ranked.push_back(&each);
  }
  results::Page page = page_of(report);
  if (ranked.empty()) return page;
  const results::Case& winner = *ranked.front();
  std::vector<std::string> words{"psbench", "run"};
  results::append(words, flags_for(spec_of(base, winner.params), given_keys));
  results::append(words, hosts);
  page.conclusion = {
      results::Paragraph{verdict_on(ranked) + ":"},
      results::Paragraph{results::shell_command(words), results::Paragraph::Style::Command}};
  return page;
}

void conduct_tuning(TuningSettings settings, const CaseSpec& base, Runner& runner,
                    results::Document& document, const Measuring::Changed& changed) {
  if (document.cases.front().status != results::status::kPlanned) return;
  const results::Params first = document.cases.front().params;

  settings.elapsed = [start = Clock::now()] { return seconds_since(start); };
  settings.say = [](const std::string& line) { std::cerr << line << "\n"; };
  settings.measure = [&](results::Case& trial) {
    const CaseSpec spec = spec_of(base, trial.params);
    try {
      if (trial.repetitions.empty()) runner.plan(spec, trial);
    } catch (const UsageError& error) {
      std::cerr << fmt::format("ps={} chunk={}: {}\n", trial.params.ps(),
                               trial.params.text("chunk"), error.what());
      return false;
    }
    if (trial.status == results::status::kPlanned) runner.measure(spec, trial);
    return true;
  };
  document.cases = tune(first, settings);
  changed(document.cases.front());
}

Measuring prepare_tuning(Arguments& arguments, const TaskCounts& counts) {
  TuningSettings settings{.budget_seconds = arguments.seconds("budget", 60, 0)};
  const std::string servers =
      counts.from_roles ? fmt::format("1..{0},{0}", counts.servers) : "1..64";
  for (const CaseSpec& each : take_list(arguments, "ps", servers))
    settings.counts.push_back(each.servers);
  const bool chunks_given = arguments.has("chunk");
  std::vector<Chunk> chunks;
  for (const CaseSpec& each : take_list(arguments, "chunk", "16KiB,64KiB,256KiB,1MiB,4MiB,16MiB"))
    chunks.push_back(each.chunk);
  std::sort(settings.counts.begin(), settings.counts.end());
  arguments.given["ps"] = {std::to_string(settings.counts.front())};

  CaseChoice choice = read_one_case(arguments, counts);
  choice.given_keys.insert("chunk");
  const CaseSpec base = choice.cases.front();
  if (!base.has_servers()) settings.counts = {0};
  order_chunks(base, chunks, !chunks_given, settings);
  return {
      .choice = choice,
      .method = {{"tune_budget", fmt::format("{}", settings.budget_seconds)}},
      .conduct =
          [settings, base](Runner& runner, const auto& /*specs*/, results::Document& document,
                           const auto& changed) {
            conduct_tuning(settings, base, runner, document, changed);
          },
      .page =
          [base, keys = choice.given_keys, hosts = host_words(arguments)](
              const results::Report& report) { return tuning_page(report, base, keys, hosts); }};
}

}  // namespace

Command tune_command() {
  std::vector<Flag> flags = case_flags(false);
  std::erase_if(flags, [](const Flag& flag) { return flag.group == help_group::kLoad; });
  for (Flag& flag : flags) {
    if (flag.name == "ps") flag.help = "The numbers of servers to try, in turn (1..64)";
    if (flag.name == "chunk")
      flag.help = "The chunk sizes to try (16KiB to 16MiB, in steps of four)";
  }
  flags.push_back({"budget", "SECONDS", "How long to search (60)"});
  return measuring_command("tune", "Find the fastest number of servers and chunk size", flags,
                           prepare_tuning);
}

}  // namespace psbench::bench
