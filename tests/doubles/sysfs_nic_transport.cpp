// A transport that drives the NICs of a tree from nic_families.py, by adding its traffic to their
// counters. The data goes through shared memory, so that, as with RDMA, no interface counts it.
#include <fcntl.h>
#include <sched.h>

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/rdma_ports.h"
#include "psbench/transport/shm/shm_transport.h"
#include "psbench/transport/traits.h"
#include "sysfs_counter.h"

namespace psbench::transport {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDeviceOption = "sysfs-nic.device";

// While it exists, this thread is in the network namespace that PSBENCH_FABRIC names. Hosts with
// namespaces of their own meet there, since an abstract Unix socket belongs to one namespace.
class OnTheFabric {
 public:
  OnTheFabric() : home_(::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)) {
    const char* path = std::getenv("PSBENCH_FABRIC");
    if (path == nullptr) return;
    const FileDescriptor fabric(::open(path, O_RDONLY | O_CLOEXEC));
    check_errno(::setns(fabric.get(), CLONE_NEWNET), "setns");
  }
  OnTheFabric(const OnTheFabric&) = delete;
  OnTheFabric& operator=(const OnTheFabric&) = delete;
  ~OnTheFabric() { ::setns(home_.get(), CLONE_NEWNET); }

 private:
  FileDescriptor home_;
};

// Each line of a port's `wiring` file reads EVENT STEP COUNTER.
class WiredCounters {
 public:
  explicit WiredCounters(const fs::path& port) {
    std::ifstream wiring(port / "wiring");
    double step = 0;
    for (std::string event, counter; wiring >> event >> step >> counter;) {
      wires_.push_back(
          {event, step, FileDescriptor(::open((port / counter).c_str(), O_RDWR | O_CLOEXEC))});
    }
  }

  void count(const std::string& event, std::uint64_t times) {
    for (Wire& wire : wires_) {
      if (wire.event != event) continue;
      double whole = 0;
      wire.fraction = std::modf(wire.fraction + wire.step * static_cast<double>(times), &whole);
      if (whole > 0) add_to_counter(wire.file, static_cast<std::uint64_t>(whole));
    }
  }

 private:
  struct Wire {
    std::string event;
    double step = 0;
    FileDescriptor file;
    double fraction = 0;
  };

  std::vector<Wire> wires_;
};

fs::path folder_of_port(const std::string& name) {
  for (const SysfsPort& port : rdma_ports()) {
    if (port.name() == name) return port.folder;
  }
  return fs::path("/") / kCxiClass / name;
}

class SysfsNicLink final : public Link {
 public:
  SysfsNicLink(Endpoint& real, const LinkSpec& spec, const Settings& settings)
      : real_(real.make_link(spec)),
        waiter_(*spec.waiter),
        port_(settings.device),
        counters_(folder_of_port(port_)),
        delay_(settings.options.number("sysfs-nic.delay_ms").value_or(0)) {}

  std::string address() override {
    const OnTheFabric there;
    return real_->address();
  }

  void connect(const std::string& peer_address) override {
    const OnTheFabric there;
    real_->connect(peer_address);
  }

  void send(const Message& message) override {
    constexpr std::uint64_t kPacketBytes = 4096;
    if (message.size > 0) {
      const auto due = std::chrono::steady_clock::now() + delay_;
      waiter_.until([&] { return std::chrono::steady_clock::now() >= due; },
                    [] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
    }
    counters_.count("tx_bytes", message.size);
    counters_.count("tx_packets", 1 + message.size / kPacketBytes);
    real_->send(message);
  }

  Message receive() override {
    const Message message = real_->receive();
    counters_.count("rx_bytes", message.size);
    return message;
  }

  std::span<const std::byte> borrow() override { return real_->borrow(); }
  void release() override { real_->release(); }
  void flush() override { real_->flush(); }

  [[nodiscard]] Facts facts() const override {
    return {{kEmulatedFact, "its NICs are files that a test wrote"}, {kRdmaPortsFact, port_}};
  }

 private:
  std::unique_ptr<Link> real_;
  Waiter& waiter_;
  std::string port_;
  WiredCounters counters_;
  std::chrono::milliseconds delay_;
};

class SysfsNicEndpoint final : public Endpoint {
 public:
  explicit SysfsNicEndpoint(const Settings& settings)
      : settings_(settings), real_(shm::transport().open(settings)) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse use) override {
    return real_->allocate(bytes, use);
  }
  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    const OnTheFabric there;
    return std::make_unique<SysfsNicLink>(*real_, spec, settings_);
  }

 private:
  Settings settings_;
  std::unique_ptr<Endpoint> real_;
};

class SysfsNicTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    using Kind = OptionSpec::Kind;
    return {.name = "sysfs-nic",
            .summary = "a test double that counts its traffic in a sysfs tree",
            .options = {{kDeviceOption, Kind::Text, "auto", "a NIC, or a list for tasks to share"},
                        {"sysfs-nic.delay_ms", Kind::Count, "0", "the wait before each payload"},
                        streams_option("sysfs-nic")},
            .auto_chunk = 1 << 20};
  }

  [[nodiscard]] Probe probe(const Settings& settings) const override {
    Probe found;
    for (const SysfsPort& port : active_rdma_ports())
      found.devices.push_back({port.name(), port.pci_address()});
    for (const fs::path& nic : cxi_nics()) {
      if (leading_number(nic / "device/properties/link") == 0) continue;
      found.devices.push_back({nic.filename(), pci_address_behind(nic),
                               leading_number(nic / "device/properties/speed") / 1000.0});
    }
    std::erase_if(found.devices, [&](const Device& each) {
      return !lists_port(settings.options.text(kDeviceOption), each.name);
    });
    if (found.devices.empty()) throw Unavailable("no NIC is up");
    return found;
  }

  [[nodiscard]] std::unique_ptr<Endpoint> open(const Settings& settings) const override {
    const OnTheFabric there;
    return std::make_unique<SysfsNicEndpoint>(settings);
  }
};

void describe_traits(Traits& traits) { traits.nic_option = kDeviceOption; }

}  // namespace
}  // namespace psbench::transport

PSBENCH_TRANSPORT_MODULE(psbench::transport::SysfsNicTransport)
PSBENCH_TRANSPORT_TRAITS(psbench::transport::describe_traits)
