#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <cmath>
#include <set>
#include <sstream>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/base/units.h"
#include "psbench/bench/patterns/schedule/schedule_builder.h"
#include "psbench/bench/patterns/schedule/schedule_file.h"
#include "psbench/kernels/test_values.h"

namespace psbench::bench {
namespace {

using Words = std::vector<std::string>;

// People put spaces around punctuation and before a unit, and neither begins a new word.
Words words_in(const std::string& line) {
  const auto joins = [](char c) { return std::string_view(",;=*-").find(c) != std::string::npos; };
  const auto is_unit = [](const std::string& word) {
    return std::isalpha(static_cast<unsigned char>(word[0])) != 0 &&
           (parse_bytes("1" + word) || parse_seconds("1" + word));
  };
  Words words;
  std::istringstream stream(line.substr(0, line.find('#')));
  for (std::string word; stream >> word;) {
    const bool continues = words.size() > 1 && (joins(words.back().back()) || joins(word[0]) ||
                                                (words.size() == 2 && is_unit(word)));
    (continues ? words.back() : words.emplace_back()) += word;
  }
  return words;
}

std::uint64_t read_count(const std::string& text, std::uint64_t least, std::uint64_t most) {
  const auto number = parse_count(text);
  if (number && *number >= least && *number <= most) return *number;
  throw UsageError(fmt::format("'{}' is not a whole number from {} to {}", text, least, most));
}

std::uint64_t read_size(const std::string& text) {
  const std::size_t star = text.rfind('*');
  if (star == std::string::npos) {
    if (const auto bytes = parse_bytes(text)) return *bytes;
    throw UsageError(fmt::format("'{}' is no size; use such as 480, 16MiB or 2048*bfloat16", text));
  }
  const std::string type = text.substr(star + 1);
  if (const auto each = bytes_of_element(type)) {
    std::uint64_t bytes = *each;
    for (const std::string& side : split_trimmed(text.substr(0, star), '*'))
      bytes *= read_count(side, 0, ScheduleBuilder::kMostBytes / std::max<std::uint64_t>(bytes, 1));
    return bytes;
  }
  throw UsageError(
      fmt::format("'{}' is no element type; use such as fp8, bfloat16 or int64", type));
}

void read_amount(const std::string& text, ScheduledOperation& operation) {
  if (operation.kind == OperationKind::UnevenAllToAll) {
    for (const std::string& row : split_trimmed(text, ';')) {
      std::vector<std::uint64_t>& sizes = operation.matrix.emplace_back();
      for (const std::string& size : split_trimmed(row, ',')) sizes.push_back(read_size(size));
    }
  } else if (operation.kind < OperationKind::Compute) {
    operation.bytes = read_size(text);
  } else if (const auto seconds = parse_seconds(text);
             seconds && (*seconds == 0 || text.ends_with('s'))) {
    operation.nanoseconds = std::llround(*seconds * 1e9);
  } else {
    throw UsageError(
        fmt::format("'{}' is no time with its unit; use such as 250us, 2ms or 1.5s", text));
  }
}

Words settings_of(OperationKind kind) {
  if (kind == OperationKind::Send) return {"to", "group", "page"};
  if (kind == OperationKind::Receive) return {"from", "group", "page"};
  if (has_root(kind)) return {"group", "root"};
  return is_collective(kind) ? Words{"group"} : Words{};
}

class ScheduleReader {
 public:
  void read(const Words& words) {
    const std::string keyword = lower_case(words[0]);
    if (!builder_ && keyword != "ranks")
      throw UsageError("a schedule begins with its number of ranks, such as 'ranks 4'");
    if (const auto kind = operation_named(keyword)) return add(operation_in(*kind, words));
    if (keyword == "end") return end_repeat();
    if (keyword != "repeat" && !repeats_.empty())
      throw UsageError("only operations can be repeated; put an 'end' before this line");
    if (keyword == "group") return add_groups(words);
    Words known = operation_names();
    known.insert(known.end(), {"ranks", "steps", "group", "on", "repeat", "end"});
    if (std::ranges::count(known, keyword) == 0)
      throw UsageError(
          fmt::format("'{}' is unknown; {}", words[0], suggestion_for(keyword, known)));
    if (words.size() != 2)
      throw UsageError(fmt::format("'{0}' takes one value, as in '{0} {1}'", keyword,
                                   keyword == "on" ? "0,2-3" : "4"));
    set(keyword, boost::trim_right_copy_if(words[1], boost::is_any_of(":")));
  }

  Schedule finish() && {
    if (!repeats_.empty()) throw UsageError("a 'repeat' has no 'end'; add one");
    return std::move(builder()).finish();
  }

 private:
  struct Repeat {
    std::uint64_t times = 0;
    std::size_t first = 0;
  };

  ScheduleBuilder& builder() {
    if (!builder_) throw UsageError("it is empty; a schedule begins with such as 'ranks 4'");
    return *builder_;
  }

  void set(const std::string& keyword, const std::string& value) {
    constexpr std::uint64_t kMost = ScheduleBuilder::kMostOperations;
    if (keyword == "repeat") return repeats_.push_back({read_count(value, 1, kMost), body_.size()});
    if (keyword == "steps") return builder().set_job_steps(read_count(value, 1, kMost));
    if (keyword == "on") return builder().select(read_ranks(value));
    if (builder_) throw UsageError("'ranks' comes only once; to choose among them, use 'on 0-3'");
    builder_.emplace(read_count(value, 2, Schedule::kMostRanks));
  }

  RankList read_ranks(const std::string& text) {
    const std::uint32_t count = builder().so_far().ranks;
    if (lower_case(text) == "all") return ranks_from(0, count);
    RankList ranks;
    std::set<std::uint32_t> seen;
    for (const std::string& range : split_trimmed(text, ',')) {
      const std::size_t dash = range.find('-');
      const std::uint64_t first = read_count(range.substr(0, dash), 0, count - 1);
      const std::uint64_t last = read_count(range.substr(dash + 1), first, count - 1);
      for (const std::uint32_t rank : ranks_from(first, last - first + 1)) {
        if (!seen.insert(rank).second)
          throw UsageError(fmt::format("'{}' has rank {} twice; drop one", text, rank));
        ranks.push_back(rank);
      }
    }
    return ranks;
  }

  void add_groups(const Words& words) {
    if (words.size() < 3 || words.size() > 2 + Schedule::kMostRanks)
      throw UsageError("give a name and each group's ranks, as in 'group tp 0-3 4-7'");
    if (boost::replace_all_copy(words[1], ".", "_") != as_group_name(words[1]) ||
        words[1][0] == '.')
      throw UsageError("a group's name may have letters, digits, dots and underscores");
    std::vector<RankList> members;
    for (const std::string& list : std::span(words).subspan(2)) members.push_back(read_ranks(list));
    if (members.size() > 1 &&
        std::ranges::all_of(members, [](auto& group) { return group.size() == 1; }))
      throw UsageError("a space begins another group; join a group's ranks with commas, as in 0,2");
    builder().add_groups(words[1], std::move(members));
  }

  std::uint32_t groups_named(const std::string& name) {
    Words known;
    for (const NamedGroups& groups : builder().so_far().groups) {
      if (groups.name == name) return known.size();
      known.push_back(groups.name);
    }
    throw UsageError(
        fmt::format("no line above defines a group '{}'; {}", name, suggestion_for(name, known)));
  }

  void apply(const std::string& key, const std::string& value, ScheduledOperation& operation) {
    if (key == "group") {
      operation.groups = groups_named(value);
    } else if (key != "page") {
      operation.peer = read_count(value, 0, builder().so_far().ranks - 1);
    } else if (operation.page_bytes = read_size(value);
               operation.page_bytes < 8 || operation.page_bytes % kernels::kWordBytes != 0) {
      throw UsageError("a page must be a multiple of 4 bytes, and at least 8");
    }
  }

  ScheduledOperation operation_in(OperationKind kind, const Words& words) {
    ScheduledOperation operation{.kind = kind};
    std::span rest = std::span(words).subspan(1);
    if (kind != OperationKind::Barrier) {
      if (rest.empty() || rest[0].find('=') != std::string::npos) {
        throw UsageError(fmt::format("{} needs its {} first", name_of(kind),
                                     kind < OperationKind::Compute ? "size" : "time"));
      }
      read_amount(rest[0], operation);
      rest = rest.subspan(1);
    }
    const Words known = settings_of(kind);
    std::set<std::string> given;
    for (const std::string& setting : rest) {
      const std::size_t equals = setting.find('=');
      const std::string key = lower_case(setting.substr(0, equals));
      if (equals == std::string::npos || std::ranges::count(known, key) == 0) {
        throw UsageError(
            fmt::format("{} does not take '{}'; {}", name_of(kind), setting,
                        known.empty() ? "drop it" : "it takes " + boost::join(known, "=, ") + "="));
      }
      if (!given.insert(key).second) throw UsageError(fmt::format("it has {}= twice", key));
      apply(key, setting.substr(equals + 1), operation);
    }
    if (is_point_to_point(kind) && !given.contains(known[0]))
      throw UsageError(fmt::format("{} needs its peer, as in {}=1", name_of(kind), known[0]));
    return operation;
  }

  void add(ScheduledOperation operation) {
    const std::uint32_t index = builder().add(std::move(operation));
    if (!repeats_.empty()) body_.push_back(index);
  }

  void end_repeat() {
    if (repeats_.empty()) throw UsageError("this 'end' follows no 'repeat'; drop it");
    const auto [times, first] = repeats_.back();
    repeats_.pop_back();
    const std::size_t last = first + (body_.size() - first) * times;
    for (std::size_t next = first; body_.size() < last; ++next) {
      builder().add_again(body_[next]);
      body_.push_back(body_[next]);
    }
    if (repeats_.empty()) body_.clear();
  }

  std::optional<ScheduleBuilder> builder_;
  std::vector<Repeat> repeats_;
  std::vector<std::uint32_t> body_;  // The operations since the outermost open repeat began.
};

}  // namespace

Schedule parse_schedule(const std::string& text) {
  ScheduleReader reader;
  std::istringstream lines(text);
  std::size_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    try {
      if (const Words words = words_in(line); !words.empty()) reader.read(words);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("line {}: {}", number, error.what()));
    }
  }
  return std::move(reader).finish();
}

}  // namespace psbench::bench
