#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <ostream>

#include "psbench/kernels/kernels.h"
#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/transport.h"

namespace psbench::conformance {

/// What is known of how a subject writes a run into an inbox.
enum class Writes : std::uint8_t {
  Unknown,
  OneSided,        ///< The target's library may still have to make progress.
  ToAnIdleTarget,  ///< It is one-sided, and needs no call at the target.
};

/// A transport, as configured.
struct Subject {
  std::string transport;
  transport::OptionValues options;
  bool on_gpu = false;
  Writes writes = Writes::Unknown;
};

std::ostream& operator<<(std::ostream& out, const Subject& subject);

/// One of the two processes of a test. Its checks throw, which fails the test.
class Peer {
 public:
  Peer(const Subject& subject, bool listens, bool may_spin, transport::FileDescriptor side_channel);

  [[nodiscard]] bool listens() const { return listens_; }
  [[nodiscard]] kernels::Kernels& kernels() const { return *kernels_; }
  /// That of the latest link.
  [[nodiscard]] transport::Waiter& waiter() { return waiters_.back(); }

  /// A window that does not start its region, filled with the test values of this weight.
  transport::Window make_window(std::uint64_t bytes, transport::RegionUse use,
                                std::uint32_t weight);
  transport::Link& connect(transport::Window outbox, transport::Window inbox,
                           std::uint64_t max_payload);

  void fill(transport::Window window, std::uint32_t weight) const;
  /// Checks `bytes` at `data` against the test values of this weight from `offset` on.
  void expect_values(const std::byte* data, std::uint64_t offset, std::uint64_t bytes,
                     std::uint32_t weight) const;
  /// Receives the message, and checks its payload in the inbox or else by borrowing it.
  void expect(transport::Link& link, const transport::Message& due, transport::Window inbox,
              std::uint32_t weight) const;
  /// Does the same for a run, which it receives in stretches of up to `most` messages.
  void expect_run(transport::Link& link, transport::Run due, std::uint64_t most,
                  transport::Window inbox, std::uint32_t weight) const;

  [[nodiscard]] bool is_waiting_to_meet() const;
  /// Waits for the other process, without any call into the transport.
  void meet() { trade(""); }
  /// Flushes, then tears down in the order that psbench does.
  void close();
  /// The same teardown, for a script that leaves its links broken or its peer dead.
  void abandon();
  /// A new thread calls this first.
  void attach_thread() const;

 private:
  void expect_payloads(transport::Link& link, const transport::Run& run, transport::Window inbox,
                       std::uint32_t weight) const;
  std::string trade(const std::string& mine);

  bool listens_;
  bool may_spin_;
  transport::FileDescriptor side_channel_;
  std::deque<transport::Waiter> waiters_;
  std::unique_ptr<transport::Gpu> gpu_;
  std::unique_ptr<transport::Endpoint> endpoint_;
  std::unique_ptr<kernels::Kernels> kernels_;
  mutable std::mutex checker_mutex_;  // Some tests receive on several threads.
  std::unique_ptr<kernels::Checker> checker_ = kernels_->make_checker();
  std::list<std::unique_ptr<transport::Region>> regions_;
  std::list<std::unique_ptr<transport::Link>> links_;
};

void require(bool condition, const std::string& what);

class Conformance : public testing::TestWithParam<Subject> {
 protected:
  /// Skips a transport whose probe fails, except in CI, where that fails the test.
  void SetUp() override;

  /// Runs the script in two fresh processes. Each must return, or die of SIGKILL.
  static void in_two_processes(const std::function<void(Peer&)>& script, bool may_spin = false);
};

}  // namespace psbench::conformance

/// Enters a transport in the suite, with its options as {"key", "value"} pairs.
#define PSBENCH_CONFORMANCE(label, transport, ...) \
  INSTANTIATE_TEST_SUITE_P(label, Conformance, testing::Values(Subject{transport, {__VA_ARGS__}}))
#define PSBENCH_WRITE_CONFORMANCE(label, writes, transport, ...) \
  INSTANTIATE_TEST_SUITE_P(                                      \
      label, Conformance,                                        \
      testing::Values(Subject{transport, {__VA_ARGS__}, false, Writes::writes}))
#define PSBENCH_GPU_CONFORMANCE(label, transport, ...) \
  INSTANTIATE_TEST_SUITE_P(label, Conformance,         \
                           testing::Values(Subject{transport, {__VA_ARGS__}, true}))
