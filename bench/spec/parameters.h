// The one table of a case's parameters. The flags, the keys of sweep files and of result files, the
// case names, the schema and the manual page all come from it.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "psbench/bench/spec/case_spec.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

namespace help_group {
constexpr const char* kWorkload = "Workload";
constexpr const char* kTraining = "Training";
constexpr const char* kJobs = "A real job's traffic";
constexpr const char* kLoad = "Latency under load";
constexpr const char* kDataPath = "Data path";
constexpr const char* kCpus = "CPUs";
}  // namespace help_group

/// Where a parameter has an effect. Elsewhere it is put back to its default.
struct Scope {
  bool (*contains)(const CaseSpec& spec) = nullptr;  ///< It is null if the scope is everywhere.
  /// Follows the flag in the error if it is given, and has no effect on any case.
  const char* complaint = "";
};

struct Parameter {
  std::string name;  ///< The flag, without its dashes.
  std::string group;
  std::string help;
  std::string placeholder;
  std::vector<std::string> choices;
  bool has_commas = false;
  std::uint64_t range_unit = 1;
  std::function<std::vector<std::string>(const std::string&, const std::string&)> expand_range;
  Scope scope;
  /// If this is another spelling of a parameter, results know only that one's name.
  std::string alias_of;
  bool only_for_the_report = false;  ///< It changes no traffic, and so is no part of a case's name.
  std::function<void(CaseSpec&, const std::string&)> parse;
  std::function<Scalar(const CaseSpec&)> value;
  std::function<void(CaseSpec&)> reset;

  /// Calls parse(), and puts the flag and the text in front of its error.
  void set(CaseSpec& spec, const std::string& text) const;
  /// The value in its one spelling.
  [[nodiscard]] std::string text(const CaseSpec& spec) const;
  [[nodiscard]] bool applies_to(const CaseSpec& spec) const {
    return scope.contains == nullptr || scope.contains(spec);
  }
  [[nodiscard]] const std::string& main_name() const { return alias_of.empty() ? name : alias_of; }
  /// The parameter's name in result files.
  [[nodiscard]] std::string key() const;
};

/// In a sweep, the earlier ones change more slowly.
const std::vector<Parameter>& parameters();

/// Throws UsageError for an unknown name.
const Parameter& parameter_named(const std::string& name);

results::Params params_of(const CaseSpec& spec);

/// A name has the five main parameters, and then each other one that is not at its default.
void name_case(results::Case& named, const results::Params& params,
               bool verification_varies = false);

/// A case that has not been planned yet.
results::Case case_of(const CaseSpec& spec);

/// The flags that ask for this case. Those at their defaults are left out, unless they are among
/// `given_keys`.
std::vector<std::string> flags_for(const CaseSpec& spec, const std::set<std::string>& given_keys);

/// Whether the transport carries GPU memory only.
bool needs_gpu(const std::string& transport);

inline transport::MemoryKind usual_memory(const std::string& transport) {
  return needs_gpu(transport) ? transport::MemoryKind::Cuda : transport::MemoryKind::Host;
}

}  // namespace psbench::bench
