#include "peer.h"

#include <sys/wait.h>

#include <array>
#include <csignal>

#include "psbench/bench/machine/gpus.h"
#include "psbench/transport/gpu/staging.h"
#include "psbench/transport/net/socket.h"
#include "psbench/transport/registry.h"

namespace psbench::conformance {
namespace {

using namespace transport;

constexpr unsigned kSecondsForATest = 100;
constexpr int kUnavailableStatus = 4;
constexpr std::uint64_t kWindowOffset = 4100;

std::unique_ptr<Gpu> gpu_for(const Subject& subject) {
  return subject.on_gpu ? find_gpu_driver().open(bench::select_gpus({}).front().name, false)
                        : nullptr;
}

Settings settings_for(const Subject& subject, bool may_spin, Gpu* gpu) {
  const Transport& chosen = find_transport(subject.transport);
  Settings settings{.options = Options(chosen.describe().options, subject.options),
                    .token = "0123456789abcdef0123456789abcdef",
                    .gpu = gpu,
                    .may_spin = may_spin};
  const Probe probe = chosen.probe(settings);
  if (!probe.devices.empty()) settings.device = probe.devices.front().name;
  return settings;
}

// The test program itself never loads a module, so it is safe to fork.
pid_t spawn(const std::function<void()>& body) {
  static_cast<void>(std::fflush(nullptr));
  const pid_t pid = check_errno(::fork(), "fork");
  if (pid != 0) return pid;
  ::alarm(kSecondsForATest);
  try {
    body();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    ::_exit(dynamic_cast<const Unavailable*>(&error) != nullptr ? kUnavailableStatus : 1);
  }
  std::exit(0);  // Unlike _exit(), this lets the sanitizers report.
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Subject& subject) {
  out << subject.transport;
  for (const auto& [key, value] : subject.options) out << " " << key << "=" << value;
  return out;
}

void require(bool condition, const std::string& what) {
  if (!condition) throw std::logic_error("not true: " + what);
}

Peer::Peer(const Subject& subject, bool listens, bool may_spin, FileDescriptor side_channel)
    : listens_(listens),
      may_spin_(may_spin),
      side_channel_(std::move(side_channel)),
      gpu_(gpu_for(subject)),
      endpoint_(open_endpoint(find_transport(subject.transport),
                              settings_for(subject, may_spin, gpu_.get()))),
      kernels_(bench::make_kernels(gpu_.get())) {}

Window Peer::make_window(std::uint64_t bytes, RegionUse use, std::uint32_t weight) {
  regions_.push_back(endpoint_->allocate(kWindowOffset + bytes, use));
  const Window window{regions_.back().get(), kWindowOffset, bytes};
  fill(window, weight);
  return window;
}

Link& Peer::connect(Window outbox, Window inbox, std::uint64_t max_payload) {
  const std::uint64_t incoming =
      net::trade_struct(side_channel_, outbox.size, waiters_.emplace_back(may_spin_));
  Link& link = *links_.emplace_back(endpoint_->make_link({.id = links_.size(),
                                                          .listens = listens_,
                                                          .outbox = outbox,
                                                          .inbox = inbox,
                                                          .incoming_extent = incoming,
                                                          .max_payload = max_payload,
                                                          .waiter = &waiters_.back()}));
  link.connect(trade(link.address()));
  return link;
}

void Peer::fill(Window window, std::uint32_t weight) const {
  kernels_->fill(window.data(), 0, window.size / kGranule, {.weight = weight});
  kernels_->finish();
}

void Peer::expect_values(const std::byte* data, std::uint64_t offset, std::uint64_t bytes,
                         std::uint32_t weight) const {
  const std::scoped_lock lock(checker_mutex_);
  checker_->check(data, {kernels::Runs::one(0, bytes / kGranule)},
                  {.values = {.weight = weight, .origin = offset / kGranule}});
  const auto wrong = checker_->collect().mismatch;
  if (wrong)
    require(false, "the right data is at " + std::to_string(offset + wrong->index * kGranule));
}

void Peer::expect(Link& link, const Message& due, Window inbox, std::uint32_t weight) const {
  require(link.receive() == due, "message " + std::to_string(due.tag) + " comes next");
  expect_payloads(link, {due}, inbox, weight);
}

void Peer::expect_run(Link& link, Run due, std::uint64_t most, Window inbox,
                      std::uint32_t weight) const {
  while (due.count > 0) {
    const Run run = link.receive_run(std::min(most, due.count));
    require(run.count > 0 && run.count <= most && run == due.take(run.count),
            "messages of run " + std::to_string(due.first.tag) + " come next");
    expect_payloads(link, run, inbox, weight);
  }
}

bool Peer::is_waiting_to_meet() const { return poll_one(side_channel_.get(), POLLIN); }

void Peer::expect_payloads(Link& link, const Run& run, Window inbox, std::uint32_t weight) const {
  const Message& due = run.first;
  if (inbox)
    return expect_values(inbox.data() + due.destination(), due.offset, run.bytes(), weight);
  for (std::uint64_t done = 0; done < run.bytes();) {
    const auto view = link.borrow();
    require(!view.empty() && view.size() % kGranule == 0 && view.size() <= run.bytes() - done,
            "a view is whole elements of the payload");
    expect_values(view.data(), due.offset + done, view.size(), weight);
    link.release();
    done += view.size();
  }
}

std::string Peer::trade(const std::string& mine) {
  Waiter waiter(false);
  return net::trade(side_channel_, mine, waiter);
}

void Peer::close() {
  for (const auto& link : links_) link->flush();
  meet();
  links_.clear();
  meet();
}

void Peer::abandon() {
  links_.clear();
  try {
    meet();
  } catch (const PeerLost&) {
    return;
  }
}

void Peer::attach_thread() const {
  if (gpu_) gpu_->attach_thread();
}

void Conformance::SetUp() {
  // Once for each subject: CUDA takes a second to start.
  static std::map<std::string, std::pair<int, std::string>> probed;
  const auto [known, is_new] =
      probed.try_emplace(testing::PrintToString(GetParam()) + (GetParam().on_gpu ? " gpu" : ""));
  auto& [status, reason] = known->second;
  if (is_new) {
    testing::internal::CaptureStderr();
    ::waitpid(spawn([] { settings_for(GetParam(), false, gpu_for(GetParam()).get()); }), &status,
              0);
    reason = testing::internal::GetCapturedStderr();
  }
  if (WEXITSTATUS(status) == kUnavailableStatus && std::getenv("CI") == nullptr) {
    GTEST_SKIP() << GetParam().transport << " cannot run: " << reason;
  }
  ASSERT_EQ(status, 0) << "its probe failed: " << reason;
}

void Conformance::in_two_processes(const std::function<void(Peer&)>& script, bool may_spin) {
  std::array<int, 2> ends{};
  check_errno(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), "socketpair");
  std::array<pid_t, 2> children{};
  for (const std::size_t side : {0, 1}) {
    children[side] = spawn([&] {
      ::close(ends[1 - side]);
      Peer peer(GetParam(), side == 0, may_spin, FileDescriptor(ends[side]));
      script(peer);
      peer.abandon();
    });
  }
  for (const int end : ends) ::close(end);
  for (const pid_t child : children) {
    int status = 0;
    ::waitpid(child, &status, 0);
    EXPECT_TRUE(status == 0 || status == SIGKILL) << "wait status " << status;
  }
}

}  // namespace psbench::conformance
