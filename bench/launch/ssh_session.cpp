#include "psbench/bench/launch/ssh_session.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cmath>
#include <thread>

#include <regex>
#include "psbench/bench/launch/remote_setup.h"
#include "psbench/bench/launch/search_paths.h"
#include "psbench/bench/system/shell_command.h"
#include "psbench/bench/system/time.h"
#include "psbench/transport/net/socket.h"

namespace psbench::bench {
namespace {

// Marks in the remote output. Login scripts may print anything before them.
constexpr std::string_view kStartingMark = "psbench-starting\n";
constexpr std::string_view kLibrariesMark = "psbench-lacks-libraries\n";

// The script is the same for every run: paths, variables and files come on standard input, as data.
// It has no single quote, backslash or "!", so any login shell passes it to sh unchanged.
constexpr const char* kRemoteScript =
    R"(while IFS= read -r line && [ -n "$line" ]; do export "$line"; done; )"
    R"([ -z "$PSBENCH_LIBRARIES" ] || )"
    R"(export LD_LIBRARY_PATH="$PSBENCH_LIBRARIES${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; )"
    R"(if [ -n "$PSBENCH_COPY" ]; then )"
    R"(copy=$(mktemp -d) || exit; clean() { rm -rf -- "$copy"; }; )"
    R"(trap clean EXIT; trap exit HUP PIPE TERM; mkdir -- "$copy/modules" "$copy/lib"; )"
    R"(receive() { while read -r size name && [ "$size" -gt 0 ]; do )"
    R"(timeout "$PSBENCH_SECONDS" head -c "$size" >"$copy/$name" || exit; done; )"
    R"([ "$size" = 0 ] || exit; }; )"
    R"(receive; PSBENCH_PROGRAM=$copy/psbench; chmod +x -- "$PSBENCH_PROGRAM"; )"
    R"("$PSBENCH_PROGRAM" --version >/dev/null 2>&1 || { echo psbench-lacks-libraries; receive; )"
    R"(export LD_LIBRARY_PATH="$copy/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; }; fi; )"
    R"(echo psbench-starting; "$PSBENCH_PROGRAM" agent --start-timeout "$PSBENCH_GREETING")";

// The share of the start timeout that a login may take. The rest is for ending the other sessions,
// so that the failure is reported in time.
constexpr double kShareForLogin = 0.9;
constexpr int kMostRetries = 8;
// An agent waits this many start timeouts for its greeting, since all other hosts log in first.
constexpr double kGreetingTimeouts = 10;

std::string variables_for(const ClusterHost& host, const SshSettings& settings) {
  auto variables = transport_variables();
  SearchPaths paths = search_paths();
  if (paths.contains(kModulePath) && !settings.copy) variables[kModulePath] = paths[kModulePath];
  for (const auto& [name, value] : host.ssh.environment) variables[name] = value;
  // The cluster file's folders come first, then this process's, and then those of the host's login.
  std::string& libraries = paths[kLibraryPath];
  if (const auto listed = variables.extract(kLibraryPath))
    libraries = listed.mapped() + (libraries.empty() ? "" : ":") + libraries;
  variables["PSBENCH_LIBRARIES"] = libraries;
  variables["PSBENCH_PROGRAM"] = settings.program;
  variables["PSBENCH_COPY"] = settings.copy ? "yes" : "";
  variables["PSBENCH_SECONDS"] = fmt::format("{:.3f}", settings.start_seconds);
  variables["PSBENCH_GREETING"] = fmt::format("{:.3f}", kGreetingTimeouts * settings.start_seconds);
  std::string text;
  for (const auto& [name, value] : variables) text += fmt::format("{}={}\n", name, value);
  return text + "\n";
}

// A jump host's sshd drops some connections while more than ten are logging in (MaxStartups). Since
// OpenSSH 9.5, ssh then says only that the connection was closed.
bool was_dropped_by_sshd(const std::string& error_text) {
  const std::regex dropped("kex_exchange_identification|Connection (closed|reset) by .* port");
  return std::regex_search(error_text, dropped);
}

std::string likely_fix(int status, const std::string& error_text) {
  if (error_text.find("shared librar") != std::string::npos)
    return "; use --copy, or install psbench's libraries on that host";
  if (error_text.find("GLIBC_") != std::string::npos)
    return "; build psbench on a system as old as that host's";
  if (error_text.find("Exec format error") != std::string::npos)
    return "; that host has another kind of CPU, so name a build for it with --remote-program";
  if (status == 126 || status == 127) return "; use --copy, or --remote-program with its path";
  if (error_text.find("Host key") != std::string::npos)
    return "; check its key, and accept it by logging in once with ssh";
  if (status == 255) return "; ssh must be able to log in there without asking anything";
  return "";
}

}  // namespace

SshSession::SshSession(ClusterHost host, const SshSettings& settings, ProgramCopy* copy,
                       std::string control_socket)
    : host_(std::move(host)),
      settings_(settings),
      control_socket_(std::move(control_socket)),
      copy_(copy),
      deadline_(Clock::now() + duration_of(kShareForLogin * settings.start_seconds)) {
  start();
}

void SshSession::start() {
  variables_ = variables_for(host_, settings_);
  unsent_files_ = copy_ != nullptr ? copy_->program() : "";
  // Unlike a pipe, a memfd never fills up while nobody reads it.
  errors_ = transport::FileDescriptor(
      transport::check_errno(::memfd_create("ssh", MFD_CLOEXEC), "memfd_create"));
  auto ends = DescriptorPair::sockets();
  process_ = std::make_unique<Subprocess>(Subprocess::Spec{.program = "/bin/sh",
                                                           .arguments = command_words(),
                                                           .input = ends.theirs.get(),
                                                           .output = ends.theirs.get(),
                                                           .errors = errors_.get()});
  socket_ = std::move(ends.ours);
}

std::vector<std::string> SshSession::command_words() const {
  const SshLogin& login = host_.ssh;
  const bool is_here = is_loopback(host_.name) && login.user.empty() && login.port == 0;
  // The connection over which the user logged in says nothing about the cluster's network.
  if (is_here && !settings_.command && !settings_.tunnel)
    return {"sh", "-c", std::string("unset SSH_CONNECTION; ") + kRemoteScript};

  const double alive_seconds = std::ceil(settings_.start_seconds);
  std::vector<std::string> words{"-T", "-oBatchMode=yes",
                                 fmt::format("-oServerAliveInterval={:.0f}", alive_seconds)};
  if (!login.user.empty()) words.insert(words.end(), {"-l", login.user});
  if (login.port != 0) words.insert(words.end(), {"-p", std::to_string(login.port)});
  if (!login.key_file.empty()) words.insert(words.end(), {"-i", login.key_file});
  if (!control_socket_.empty())
    words.insert(words.end(), {"-M", "-S", control_socket_, "-oControlPersist=no"});
  words.insert(words.end(), {"--", host_.name, fmt::format("exec sh -c '{}'", kRemoteScript)});
  return shell_words("exec env " + settings_.command.value_or("ssh"), words);
}

pollfd SshSession::awaited() const {
  const bool all_sent = variables_.empty() && unsent_files_.empty();
  return {socket_.get(), static_cast<short>(all_sent ? POLLIN : POLLIN | POLLOUT), 0};
}

void SshSession::advance() {
  namespace net = transport::net;
  const auto send_some = [this](std::string_view text) {
    return net::bytes_moved(
        ::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT), "send");
  };
  try {
    if (!variables_.empty()) variables_.erase(0, send_some(variables_));
    if (variables_.empty() && !unsent_files_.empty())
      unsent_files_.remove_prefix(send_some(unsent_files_));
    std::array<char, 4096> block;
    received_.append(block.data(),
                     net::receive_some(socket_, std::as_writable_bytes(std::span(block))));
  } catch (const transport::Error&) {
    const std::string error_text = exit_reason();
    if (!was_dropped_by_sshd(error_text) || ++retries_ > kMostRetries) fail(error_text);
    std::this_thread::sleep_for(retries_ * std::chrono::milliseconds(20));
    start();
  }
  if (copy_ != nullptr && received_.ends_with(kLibrariesMark)) {
    received_.clear();
    unsent_files_ = copy_->libraries();
  }
  if (received_.find(kStartingMark) != std::string::npos) {
    channel_ = std::make_unique<Channel>(std::move(socket_));
  } else if (Clock::now() > deadline_) {
    fail(fmt::format("no answer in {:.1f} s; check that it is up, or raise --start-timeout",
                     kShareForLogin * settings_.start_seconds));
  }
}

void SshSession::fail(const std::string& why) const {
  throw LaunchFailure(fmt::format("cannot start psbench on {}: {}", host_.name, why));
}

std::string SshSession::exit_reason() {
  const Subprocess::Ending ending = process_->finish(Clock::now() + std::chrono::milliseconds(300));
  std::string error_text(600, 0);
  const off_t size = ::lseek(errors_.get(), 0, SEEK_END);
  const ssize_t count = ::pread(errors_.get(), error_text.data(), error_text.size(),
                                std::max<off_t>(0, size - static_cast<off_t>(error_text.size())));
  error_text.resize(std::max<ssize_t>(count, 0));
  std::erase(error_text, '\r');
  boost::trim_right_if(error_text, [](char c) { return c == '\n' || c == '.'; });
  boost::replace_all(error_text, "\n", " / ");
  if (error_text.empty()) error_text = fmt::format("ssh ended with status {}", ending.status);
  return error_text + likely_fix(ending.status, error_text);
}

std::string SshSession::request(const std::vector<std::string>& arguments) {
  std::vector<std::string> words{"-S", control_socket_};
  words.insert(words.end(), arguments.begin(), arguments.end());
  words.insert(words.end(), {"--", host_.name});
  const ShellOutcome outcome = run_shell_command(
      settings_.command.value_or("ssh"), words,
      std::chrono::ceil<std::chrono::seconds>(duration_of(settings_.start_seconds / 2)));
  if (outcome.status == 0) return boost::trim_copy(outcome.output);
  throw LaunchFailure(
      fmt::format("cannot open a tunnel on {}: {}; its sshd must allow TCP forwarding", host_.name,
                  last_line(outcome.errors)));
}

void SshSession::hang_up() {
  if (channel_) channel_->hang_up();
  socket_ = {};
}

}  // namespace psbench::bench
