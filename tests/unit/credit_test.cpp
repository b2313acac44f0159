// A credit link into GPU memory, which no emulated NIC can reach.
#include <gtest/gtest.h>

#include <algorithm>

#include "psbench/transport/credit/credit_link.h"
#include "psbench/transport/host_memory.h"

namespace psbench::transport {
namespace {

// Its stream moves only when that is waited for.
class IdleGpu final : public Gpu, public Endpoint {
 public:
  struct Event final : Marker {
    explicit Event(IdleGpu& owner) : gpu(owner) {}
    void place() override { position = gpu.queued; }
    bool reached() override { return gpu.done >= position; }
    void wait() override { gpu.done = std::max(gpu.done, position); }

    IdleGpu& gpu;
    std::uint64_t position = 0;
  };

  std::unique_ptr<Marker> make_marker() override { return std::make_unique<Event>(*this); }
  void finish() override { ADD_FAILURE() << "it waited for the whole stream"; }
  std::unique_ptr<Region> allocate(std::uint64_t bytes) override {
    return std::make_unique<PrivateRegion>(bytes);
  }
  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse /*use*/) override {
    return allocate(bytes);
  }
  std::unique_ptr<Link> make_link(const LinkSpec& /*spec*/) override { return nullptr; }
  void attach_thread() override {}
  std::shared_ptr<void> pin(std::span<std::byte> /*host*/) override { return nullptr; }
  void copy(std::byte* /*to*/, const std::byte* /*from*/, std::uint64_t /*bytes*/) override {}
  FileDescriptor share_with_nic(std::span<std::byte> /*region*/) override { return {}; }
  void see_nic_writes() override {}
  [[nodiscard]] Facts facts() const override { return {}; }

  std::uint64_t queued = 0;
  std::uint64_t done = 0;
};

// Its peer sends a piece whenever it has the credit.
class FedLink final : public CreditLink {
 public:
  FedLink(const LinkSpec& spec, IdleGpu& gpu, net::Dialer& dialer, std::uint64_t depth,
          std::uint64_t pieces)
      : CreditLink(spec, gpu, dialer, &gpu), stream_(gpu), pieces_left_(pieces) {
    start({depth, kGranule, kGranule});
    allocate_ring(depth, kGranule);
  }

  void connect(const std::string& /*peer_address*/) override {}
  void flush() override { settle(); }
  [[nodiscard]] std::uint64_t credit_returned() const { return credit_; }

 private:
  void transmit(const Frame& frame) override {
    credit_ = frame.consumed;
    EXPECT_LE(credit_, stream_.done) << "a slot went back before the GPU had read it";
  }

  bool progress() override {
    if (pieces_left_ == 0 || fed_ - credit_ == flow().depth) return false;
    --pieces_left_;
    ReceivedFrame* received =
        accept({.pieces = {{.size = kGranule}}, .message_size = kGranule, .number = ++fed_});
    received->data = place_of(received->frame);
    received->ready = true;
    return true;
  }

  void nap() override { throw Error("it sleeps, and its peer waits for credit"); }

  IdleGpu& stream_;
  std::uint64_t pieces_left_;
  std::uint64_t fed_ = 0;
  std::uint64_t credit_ = 0;
};

TEST(CreditLink, GivesAGpusSlotsBackByEventsAndRunsAheadOfIt) {
  constexpr std::uint64_t kPieces = 100;
  for (const std::uint64_t depth : {1, 2, 8, 33}) {
    IdleGpu gpu;
    Waiter waiter(false);
    net::Dialer dialer({}, "");
    FedLink link({.incoming_extent = kGranule, .waiter = &waiter}, gpu, dialer, depth, kPieces);
    std::uint64_t most_ahead = 0;
    while (gpu.queued < kPieces) {
      link.receive();
      link.borrow();
      most_ahead = std::max(most_ahead, ++gpu.queued - gpu.done);
      link.release();
    }
    link.flush();
    EXPECT_EQ(link.credit_returned(), kPieces);
    EXPECT_EQ(most_ahead, depth);
  }
}

}  // namespace
}  // namespace psbench::transport
