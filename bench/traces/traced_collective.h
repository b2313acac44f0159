#pragma once

#include <set>
#include <string>

#include "psbench/bench/traces/traced_job.h"

namespace psbench::bench {

/// What each traced member of a group recorded of one collective. The key is its position.
using TracedCollective = std::map<std::uint32_t, const TraceRecord*>;

/// Works out the whole buffer, the root and any splits, and notes what it had to assume. Throws
/// UsageError if the records disagree.
ScheduledOperation merge_records(const TracedCollective& records, const JobGroup& group,
                                 std::set<std::string>& notes);

/// Gives such as "allreduce 17 in default_pg".
std::string describe_record(const TraceRecord& record, const JobGroup& group);

}  // namespace psbench::bench
