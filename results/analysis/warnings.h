// Warnings say what a reader must know before trusting a figure. All output formats show the same
// ones, and none derives its own.
#pragma once

#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

namespace warning {
constexpr const char* kDisturbed = "disturbed";
constexpr const char* kBypassed = "bypassed";
constexpr const char* kOneHost = "one_host";
constexpr const char* kEmulated = "emulated";
constexpr const char* kTunnelled = "tunnelled";
constexpr const char* kOverloaded = "overloaded";
constexpr const char* kSharedGpu = "shared_gpu";
constexpr const char* kPartlyDisturbed = "partly_disturbed";
constexpr const char* kRetransmissions = "retransmissions";
constexpr const char* kLinkErrors = "link_errors";
// These describe a comparison of two runs.
constexpr const char* kVerificationDiffers = "verification_differs";
constexpr const char* kTimingDiffers = "timing_differs";
constexpr const char* kSuspectedRegression = "suspected_regression";
}  // namespace warning

/// Adds the warnings that the case's evidence supports. A kind that it already has stays as it is,
/// since a file may state a warning without the evidence for it.
void add_warnings(Case& measured, const Context& context);

/// Adds each of `more` whose kind is not among the warnings yet.
void add_new_kinds(std::vector<Warning>& warnings, const std::vector<Warning>& more);

bool has_warning(const std::vector<Warning>& warnings, const std::string& kind);
bool has_warning(const Case& measured, const std::string& kind);

}  // namespace psbench::results
