// The one table of a case's columns, for the terminal, Markdown, HTML and CSV.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "psbench/results/report/sections.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

using Number = std::optional<double>;
using NumberOf = std::function<Number(const Case&)>;
using TextOf = std::function<std::string(const Case&)>;

// A column with a `field` is in the CSV, and one with a `cell` can be shown to people. A column
// with neither is a parameter that keeps the place in the CSV that release 0.3.0 gave it.
struct CaseColumn {
  std::string key;
  std::function<std::string(const Entry&)> field;
  Table::Column heading;
  std::function<Cell(const Entry&)> cell;
};

CaseColumn number_column(const char* key, const NumberOf& of, const Table::Column& heading = {},
                         std::string (*format)(double) = format_figure) {
  const auto written = [of](auto write) {
    return [of, write](const Entry& entry) {
      const Number number = of(*entry.result);
      return number ? write(*number) : "";
    };
  };
  return {key, written([](double number) { return fmt::format("{}", number); }), heading,
          written(format)};
}

CaseColumn text_column(const char* key, const TextOf& of, const Table::Column& heading = {}) {
  return {key, [of](const Entry& entry) { return escape_csv(of(*entry.result)); }, heading,
          [of](const Entry& entry) { return of(*entry.result); }};
}

CaseColumn display_column(const char* key, const std::function<Cell(const Case&)>& of,
                          const Table::Column& heading) {
  return {key, nullptr, heading, [of](const Entry& entry) { return of(*entry.result); }};
}

template <class Holder, class Value>
NumberOf within(std::optional<Holder> Case::* holder, Value Holder::* member) {
  return [=](const Case& c) { return c.*holder ? Number((*(c.*holder)).*member) : std::nullopt; };
}

TextOf or_empty(std::optional<std::string> Case::* text) {
  return [=](const Case& c) { return (c.*text).value_or(""); };
}

TextOf median_rate(std::string (*format)(double)) {
  return [=](const Case& c) { return c.mb_per_s ? format(shown_rate(c).median) : ""; };
}

std::string interval_of(const Case& c) {
  return c.mb_per_s && c.repetitions.size() > 1 ? format_interval(shown_rate(c)) : "";
}

// A name spells out an algorithm that the user asked for, and a row's label then has it.
std::string chosen_algorithm(const Case& c) {
  return c.name.find("/algorithm=") != std::string::npos ? "" : c.algorithm.value_or("");
}

std::string verification_and_marks(const Case& c) {
  return with_marks(verified_text(c) == "verified" ? "" : verified_text(c), c.warnings, ", ");
}

Number cpu_cost(const Case& c) {
  return c.roles.empty() ? std::nullopt : Number(cpu_seconds_per_gb(c.roles));
}

Number lateness(const Case& c) { return c.open_loop ? c.open_loop->lateness_us.p99 : std::nullopt; }

Latency latency_alone(const Case& c) {
  return c.background.value_or(Background{}).alone.latency_us.value_or(Latency{});
}

TextOf duration_of(Number Latency::* statistic) {
  return [=](const Case& c) {
    const Number us = c.latency_us.value_or(Latency{}).*statistic;
    return us ? format_duration_us(*us) : "";
  };
}

std::string stated_latency(const Case& c) {
  if (typical_us(c.latency_us) == 0) return "";
  return format_duration_us(typical_us(c.latency_us)) +
         (c.latency_us.value_or(Latency{}).p50 ? "" : " mean");
}

std::string peak_memory(const Case& c) {
  std::uint64_t peak = 0;
  for (const auto& [role, cost] : c.roles) peak = std::max(peak, cost.peak_memory_bytes);
  return peak == 0 ? "" : format_rough_size(static_cast<double>(peak));
}

Cell rate_bar(const Entry& entry) {
  if (!entry.result->mb_per_s) return {};
  const Estimate rate = shown_rate(*entry.result);
  const double percent = 100 / entry.full_bar;
  return {"", fmt::format(R"(<div class="bar {}"><i style="width:{:.1f}%"></i>)"
                          R"(<b style="left:{:.1f}%;width:{:.1f}%"></b></div>)",
                          series_class(entry.style), percent * rate.median, percent * rate.ci_low,
                          percent * (rate.ci_high - rate.ci_low))};
}

Cell time_bar(const Case& c, const std::string& role) {
  if (!c.roles.contains(role)) return {};
  const RoleCost& cost = c.roles.at(role);
  const std::string html = fmt::format(
      R"(<div class="bar" title="moving {0:.0f}%, adding {1:.0f}%, {4}waiting {3:.0f}%"><i class="s0" style="width:{0:.1f}%"></i>)"
      R"(<i class="s1" style="width:{1:.1f}%"></i><i class="s2" style="width:{2:.1f}%"></i>)"
      R"(<i class="waiting" style="width:{3:.1f}%"></i></div>)",
      100 * cost.moving_share, 100 * cost.adding_share, 100 * cost.verifying_share.value_or(0),
      100 * cost.waiting_share,
      cost.verifying_share ? "verifying " + format_percent(*cost.verifying_share) + ", " : "");
  return {"", html};
}

// clang-format off
const std::vector<CaseColumn>& case_columns() {
  static const std::vector<CaseColumn> all{
      {"name", [](const Entry& e) { return escape_csv(e.name); }},
      {"series", [](const Entry& e) { return escape_csv(e.series); }},
      {"transport"}, {"strategy"}, {"ps"}, {"workers"}, {"data_mb"}, {"iters"}, {"chunk"},
      number_column("chunk_bytes", &Case::chunk_bytes),
      {"op"}, {"dtype"},
      {"status", [](const Entry& e) { return e.result->status; }},
      {"verified", [](const Entry& e) { return fmt::format("{}", e.result->verified); }},
      number_column("repetitions", [](const Case& c) { return c.repetitions.size(); }, {"n", 4},
                    [](double count) { return fmt::format("{}", count); }),
      number_column("mb_per_s", within(&Case::mb_per_s, &Estimate::median)),
      number_column("ci_low", within(&Case::mb_per_s, &Estimate::ci_low)),
      number_column("ci_high", within(&Case::mb_per_s, &Estimate::ci_high)),
      number_column("p50_us", within(&Case::latency_us, &Latency::p50), {"latency", 2}, format_duration_us),
      number_column("p99_us", within(&Case::latency_us, &Latency::p99), {"p99", 7}, format_duration_us),
      number_column("max_us", within(&Case::latency_us, &Latency::max), {"max"}, format_duration_us),
      number_column("cpu_seconds_per_gb", cpu_cost, {"CPU s/GB", 6}),
      text_column("limit", [](const Case& c) { return c.limit.value_or(Limit{}).cause; }, {"limit"}),
      number_column("share_of_ceiling", within(&Case::limit, &Limit::share)),
      text_column("host", [](const Case& c) { return c.tasks.empty() ? "" : c.tasks.front().host; }),
      text_column("emulated", or_empty(&Case::emulated)),
      text_column("reason", or_empty(&Case::reason)),
      {"model"}, {"placement"}, {"fuse"}, {"sync"}, {"straggler"},
      number_column("steps_per_s", &Case::steps_per_s),
      number_column("imbalance", within(&Case::model, &ModelPlan::imbalance)),
      number_column("algbw_mb_per_s", &Case::algbw_mb_per_s, {"algbw", 1}),
      number_column("busbw_mb_per_s", &Case::busbw_mb_per_s),
      text_column("algorithm", or_empty(&Case::algorithm)),
      number_column("operation_mb", operation_mb),
      number_column("messages_per_s", &Case::messages_per_s, {"msg/s", 1}, format_count),
      {"verification", [](const Entry& e) { return e.result->verification; }},
      text_column("timing", or_empty(&Case::timing)),
      text_column("hosts", [](const Case& c) { return hosts_of(c); }),
      text_column("warnings", [](const Case& c) { return fmt::format("{}", fmt::join(kinds_of(c.warnings), " ")); }),
      text_column("warning_text", [](const Case& c) { return sentences_of(c.warnings); }),
      text_column("route", route_of),
      text_column("source", or_empty(&Case::source)),
      number_column("mean_us", within(&Case::latency_us, &Latency::mean), {"mean latency", 2}, format_duration_us),
      number_column("min_us", within(&Case::latency_us, &Latency::min), {"min"}, format_duration_us),
      number_column("p90_us", within(&Case::latency_us, &Latency::p90), {"p90", 3}, format_duration_us),
      number_column("p999_us", within(&Case::latency_us, &Latency::p999), {"p99.9", 1}, format_duration_us),
      number_column("operations_per_s", &Case::operations_per_s, {"ops/s"}, format_count),
      number_column("fairness", &Case::fairness, {"fairness", 2}),
      number_column("lateness_p99_us", lateness, {"generator's p99", 2}, format_duration_us),
      number_column("background_mb_per_s", within(&Case::background, &Background::mb_per_s)),
      number_column("alone_mb_per_s", [](const Case& c) { return c.background ? Number(c.background->alone.mb_per_s) : std::nullopt; }),
      number_column("alone_p50_us", [](const Case& c) { return latency_alone(c).p50; }),
      number_column("alone_p99_us", [](const Case& c) { return latency_alone(c).p99; }),
      number_column("communication_seconds", within(&Case::step, &JobStep::communication_seconds)),
      number_column("share_of_real_step", within(&Case::step, &JobStep::share_of_real)),

      display_column("rate", median_rate(format_figure), {"MB/s"}),
      display_column("busbw", median_rate(format_figure), {"busbw MB/s"}),
      display_column("bit_rate", median_rate(format_bit_rate), {"bit rate"}),
      display_column("stated_latency", stated_latency, {"latency"}),
      display_column("p50", duration_of(&Latency::p50), {"p50"}),
      display_column("p99", duration_of(&Latency::p99), {"p99"}),
      display_column("interval", interval_of, {"interval", 3}),
      display_column("marks", [](const Case& c) { return marks_of(c.warnings); }, {""}),
      display_column("verification_and_marks", verification_and_marks, {""}),
      display_column("chosen", chosen_algorithm, {"chosen", 2}),
      display_column("training_steps", steps_text, {"steps/s", 1}),
      display_column("shard_imbalance", imbalance_text, {"imbalance", 5}),
      display_column("peak_memory", peak_memory, {"peak memory"}),
      display_column("ps_time", [](const Case& c) { return time_bar(c, "ps"); }, {"servers' time"}),
      display_column("worker_time", [](const Case& c) { return time_bar(c, "worker"); }, {"workers' time"}),
      display_column("ps_pinning", [](const Case& c) { return cpus_of_role(c, "ps"); }, {"servers' CPUs"}),
      display_column("worker_pinning", [](const Case& c) { return cpus_of_role(c, "worker"); }, {"workers' CPUs"}),
      display_column("in_force", settings_in_force, {"in force"}),
      {"standing", nullptr, {"vs best"}, [](const Entry& e) { return e.standing; }},
      {"bar", nullptr, {""}, rate_bar}};
  return all;
}
// clang-format on

const CaseColumn* find_column(const std::string& key) {
  const auto found = std::ranges::find(case_columns(), key, &CaseColumn::key);
  return found == case_columns().end() ? nullptr : &*found;
}

// A parameter whose key is taken by a result, as `algorithm` is by the one that ran, gets a prefix.
ParamTexts parameter_fields(const Params& params) {
  ParamTexts fields = params.texts();
  fields.insert(fields.end(), params.options.begin(), params.options.end());
  for (auto& [key, value] : fields) {
    if (const CaseColumn* taken = find_column(key); taken != nullptr && taken->field)
      key.insert(0, "param_");
    double number = 0;
    const char* end = value.data() + value.size();
    const bool is_number = value >= "0" && std::from_chars(value.data(), end, number).ptr == end;
    if (!is_number && value != "true" && value != "false") value = escape_csv(value);
  }
  return fields;
}

}  // namespace

void add_case_columns(Table& table, const Entries& rows, const Lines& keys) {
  for (const std::string& key : keys) {
    const CaseColumn& column = *find_column(key);
    table.columns.push_back(column.heading);
    for (std::size_t i = 0; i < rows.size(); ++i) table.rows[i].push_back(column.cell(*rows[i]));
  }
}

std::string cases_csv(const Report& report) {
  Lines keys;
  for (const CaseColumn& column : case_columns()) {
    if (column.field || !column.cell) keys.push_back(column.key);
  }
  std::vector<Facts> rows;
  for (const Entry* entry : report.all()) {
    Facts& row = rows.emplace_back();
    for (const auto& [key, field] : parameter_fields(entry->result->params)) {
      if (std::ranges::count(keys, key) == 0) keys.push_back(key);
      row[key] = field;
    }
    for (const CaseColumn& column : case_columns()) {
      if (column.field) row[column.key] = column.field(*entry);
    }
  }
  // A parameter's key comes from a file, and so may hold any text.
  Facts headings;
  for (const std::string& key : keys)
    headings[key] = find_column(key) != nullptr ? key : escape_csv(key);
  rows.insert(rows.begin(), headings);
  std::string text;
  for (Facts& row : rows) {
    for (const std::string& key : keys) text += row[key] + (&key == &keys.back() ? "\n" : ",");
  }
  return text;
}

}  // namespace psbench::results
