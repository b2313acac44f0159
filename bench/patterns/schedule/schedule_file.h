// The text form of a schedule, which docs/reference/jobs.md describes.
#pragma once

#include <string>

#include "psbench/bench/patterns/schedule/schedule.h"

namespace psbench::bench {

/// Throws UsageError, which names the line. It does not look for deadlocks.
Schedule parse_schedule(const std::string& text);

std::string format_schedule(const Schedule& schedule);
std::string format_operation(const Schedule& schedule, const ScheduledOperation& operation);
/// Gives such as "0-3,8", in the list's own order.
std::string format_ranks(const RankList& ranks);

/// Replaces each character that a group's name may not have, and also the dot, by an underscore.
std::string as_group_name(std::string text);

}  // namespace psbench::bench
