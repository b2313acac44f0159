#include "psbench/bench/patterns/schedule/replay.h"

#include <fmt/format.h>

#include "psbench/base/errors.h"
#include "psbench/base/json.h"
#include "psbench/bench/patterns/schedule/schedule_file.h"

namespace psbench::bench {

struct SharedSchedule::Contents {
  explicit Contents(std::string written)
      : text(std::move(written)), schedule(parse_schedule(text)) {}

  std::string text;
  Schedule schedule;
};

// Reading the text back numbers the operations as every task will.
SharedSchedule::SharedSchedule(const Schedule& schedule) {
  // A control message holds 64 MiB, and may have to carry a background's schedule too.
  constexpr std::size_t kMostMegabytes = 30;
  std::string text = format_schedule(schedule);
  if (text.size() > kMostMegabytes * 1'000'000) {
    throw UsageError(
        fmt::format("its schedule takes {} MB as text, and may take {}; use fewer steps",
                    text.size() / 1'000'000, kMostMegabytes));
  }
  contents_ = std::make_shared<const Contents>(std::move(text));
}

const Schedule& SharedSchedule::operator*() const {
  if (!contents_) throw UsageError("there is no schedule; add --replay");
  return contents_->schedule;
}

const std::string& SharedSchedule::text() const {
  static const std::string none;
  return contents_ ? contents_->text : none;
}

void to_json(Json& json, const SharedSchedule& shared) { json = shared.text(); }

void from_json(const Json& json, SharedSchedule& shared) {
  const auto text = json.get<std::string>();
  try {
    shared.contents_ =
        text.empty() ? nullptr : std::make_shared<const SharedSchedule::Contents>(text);
  } catch (const UsageError& error) {
    throw FieldError(error.what());
  }
}

}  // namespace psbench::bench
