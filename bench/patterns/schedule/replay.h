#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "psbench/base/fields.h"

namespace psbench::bench {

struct Schedule;

/// An immutable schedule that is cheap to copy. In JSON it is the text of its file.
class SharedSchedule {
 public:
  SharedSchedule() = default;
  /// Throws UsageError if the text would be too long for a control message.
  explicit SharedSchedule(const Schedule& schedule);

  /// Throws UsageError if there is none.
  const Schedule& operator*() const;
  const Schedule* operator->() const { return &**this; }
  [[nodiscard]] const std::string& text() const;

  friend void to_json(nlohmann::ordered_json& json, const SharedSchedule& shared);
  /// Throws FieldError.
  friend void from_json(const nlohmann::ordered_json& json, SharedSchedule& shared);

 private:
  struct Contents;

  std::shared_ptr<const Contents> contents_;
};

/// How a job's traffic is reduced to fit the test bed.
struct Reduction {
  double scale = 1;
  std::uint32_t job_ranks_per_host = 1;  ///< Ranks that shared a host send each other nothing.
  PSBENCH_FIELDS(scale, job_ranks_per_host)
};

struct Replay {
  SharedSchedule schedule;
  Reduction reduction;
  std::vector<std::uint64_t> sent_bytes;  ///< What each rank sends in the mean step.
  /// Whether the transport can land a page at another offset. Otherwise the receiver copies it.
  bool displaces = true;
  PSBENCH_FIELDS(schedule, reduction, sent_bytes, displaces)
};

}  // namespace psbench::bench
