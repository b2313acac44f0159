#include "psbench/bench/cli/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "psbench/results/report/escape.h"
#include "psbench/results/report/figures.h"

namespace psbench::bench {
namespace {

constexpr std::size_t kBarWidth = 20;
constexpr std::chrono::seconds kLineInterval{5};

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress() : terminal_(::isatty(STDERR_FILENO) != 0 && std::getenv("CI") == nullptr) {}

void Progress::update(std::uint64_t done, std::uint64_t total, const std::string& activity) {
  done_at_start_ = std::min(done_at_start_, done);
  total = std::max({total, done, std::uint64_t{1}});
  std::string text = fmt::format("{}/{}", done, total);
  if (done > done_at_start_) {
    const auto left = std::chrono::duration_cast<std::chrono::seconds>(
                          (Clock::now() - start_) / (done - done_at_start_) * (total - done))
                          .count();
    text += fmt::format(", {}:{:02} left", left / 60, left % 60);
  }
  text += "  " + results::printable(results::with_readable_sizes(activity));
  if (terminal_) {
    const std::string bar =
        fmt::format("[{:<{}}] {}", std::string(kBarWidth * done / total, '#'), kBarWidth, text);
    clear();
    std::cerr << bar.substr(0, terminal_width() - 1);
  } else if (Clock::now() - last_line_ >= kLineInterval) {
    last_line_ = Clock::now();
    say(text);
  }
}

void Progress::say(const std::string& line) {
  clear();
  std::cerr << results::printable(results::with_readable_sizes(line)) << "\n";
}

void Progress::clear() const {
  if (terminal_) std::cerr << "\r\033[K";
}

}  // namespace psbench::bench
