#include "psbench/bench/launch/program_copy.h"

#include <fmt/format.h>

#include <fstream>
#include <regex>
#include <sstream>

#include "psbench/bench/control/agents.h"
#include "psbench/bench/launch/remote_setup.h"
#include "psbench/bench/system/shell_command.h"

namespace psbench::bench {
namespace {

using Files = std::map<std::string, std::filesystem::path>;

std::string pack(const Files& files) {
  std::string packed;
  for (const auto& [name, file] : files) {
    std::ostringstream contents;
    contents << std::ifstream(file, std::ios::binary).rdbuf();
    if (contents.view().empty()) throw LaunchFailure("cannot read " + file.string());
    packed += fmt::format("{} {}\n{}", contents.view().size(), name, contents.view());
  }
  return packed + "0\n";
}

Files library_files() {
  const std::regex resolved(R"((\S+) => (/.*) \(0x)");
  // glibc's libraries are not copied, because they must match the host's own loader.
  const std::regex of_glibc(R"(lib(c|m|dl|rt|pthread|resolv)\.so.*)");
  const ShellOutcome listing = run_shell_command(
      "exec ldd", {std::filesystem::read_symlink("/proc/self/exe")}, std::chrono::seconds(20));
  if (listing.status != 0)
    throw LaunchFailure("cannot list psbench's libraries: " + last_line(listing.errors));
  Files files;
  const std::string& text = listing.output;
  for (std::sregex_iterator line(text.begin(), text.end(), resolved), end; line != end; ++line) {
    if (!std::regex_match(line->str(1), of_glibc)) files["lib/" + line->str(1)] = line->str(2);
  }
  return files;
}

}  // namespace

ProgramCopy::ProgramCopy() : program_(pack(program_files())) {}

std::string_view ProgramCopy::libraries() {
  if (libraries_.empty()) libraries_ = pack(library_files());
  return libraries_;
}

}  // namespace psbench::bench
