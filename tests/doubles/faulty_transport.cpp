// A transport that spoils one chunk on purpose, to show that verification can fail.
#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "psbench/transport/shm/shm_transport.h"
#include "psbench/transport/traits.h"

namespace psbench::transport {
namespace {

class FaultyLink final : public Link {
 public:
  FaultyLink(Endpoint& real, const LinkSpec& spec, const Options& options)
      : spec_(spec), options_(options), fault_(options.text("faulty.fault")) {
    LinkSpec borrowing = spec;
    borrowing.inbox = {};
    real_ = real.make_link(borrowing);
  }

  std::string address() override { return real_->address(); }
  void connect(const std::string& peer_address) override { real_->connect(peer_address); }
  void send(const Message& message) override { real_->send(message); }

  Message receive() override {
    if (std::exchange(repeat_, false)) return last_;
    std::vector<std::byte> arrived;
    std::tie(last_, arrived) = held_back_ ? *held_back_ : take();
    held_back_.reset();
    if (last_.size == 0) return last_;

    if (!is_target(last_)) {
      payload_ = arrived;
    } else if (fault_ == "drop-message") {
      return receive();
    } else {
      spoil(arrived);
    }
    earlier_[last_.offset] = std::move(arrived);
    if (spec_.inbox) std::memcpy(spec_.inbox.data() + last_.offset, payload_.data(), last_.size);
    return last_;
  }

  std::span<const std::byte> borrow() override { return std::span(payload_).first(last_.size); }
  void release() override {}

  [[nodiscard]] std::map<std::string, double> counters() const override {
    return {{"faulty/rounds_at_target", rounds_seen_}};
  }

 private:
  using Arrival = std::pair<Message, std::vector<std::byte>>;

  Arrival take() {
    const Message message = real_->receive();
    if (message.size == 0) return {message, {}};
    const auto view = real_->borrow();
    Arrival arrival{message, {view.begin(), view.end()}};
    real_->release();
    return arrival;
  }

  bool is_target(const Message& chunk) {
    const bool opens_round = std::exchange(latest_tag_, chunk.tag) != chunk.tag;
    const bool chosen = options_.text("faulty.chunk") == "first"
                            ? opens_round
                            : spec_.id == options_.number("faulty.link") &&
                                  chunk.offset == options_.number("faulty.offset");
    if (!chosen || spec_.listens != (options_.text("faulty.at") == "ps")) return false;
    const std::uint64_t round = rounds_seen_++;
    return options_.number("faulty.round").value_or(round) == round;
  }

  // On entry, payload_ still holds the chunk before this one.
  void spoil(const std::vector<std::byte>& arrived) {
    if (fault_ == "repeat") return;
    payload_ = fault_ == "stale" ? earlier_.at(last_.offset) : arrived;
    repeat_ = fault_ == "repeat-message";
    if (fault_ == "drop") {
      std::fill(payload_.begin(), payload_.end(), std::byte{});
      if (spec_.inbox) std::memcpy(payload_.data(), spec_.inbox.data() + last_.offset, last_.size);
    } else if (fault_ == "misplace") {
      std::rotate(payload_.begin(), payload_.begin() + 256, payload_.end());
    } else if (fault_ == "swap") {
      std::swap(payload_, held_back_.emplace(take()).second);
    } else if (fault_ == "flip") {
      const std::uint64_t bit = options_.number("faulty.bit").value_or(0);
      payload_.at(bit / 8) ^= static_cast<std::byte>(1 << bit % 8);
    } else if (fault_ == "hang") {
      spec_.waiter->until([] { return false; }, [] { std::this_thread::sleep_for(Waiter::kNap); });
    }
  }

  LinkSpec spec_;
  Options options_;
  std::string fault_;
  std::unique_ptr<Link> real_;
  Message last_;
  std::vector<std::byte> payload_;
  std::map<std::uint64_t, std::vector<std::byte>> earlier_;
  std::uint64_t rounds_seen_ = 0;
  std::uint64_t latest_tag_ = UINT64_MAX;
  std::optional<Arrival> held_back_;
  bool repeat_ = false;
};

class FaultyEndpoint final : public Endpoint {
 public:
  explicit FaultyEndpoint(const Settings& settings)
      : options_(settings.options), real_(shm::transport().open(settings)) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse use) override {
    return real_->allocate(bytes, use);
  }
  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return std::make_unique<FaultyLink>(*real_, spec, options_);
  }

 private:
  Options options_;
  std::unique_ptr<Endpoint> real_;
};

class FaultyTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    using Kind = OptionSpec::Kind;
    return {.name = "faulty",
            .summary = "a test double that spoils data",
            .options = {{"faulty.fault",
                         Kind::Choice,
                         "none",
                         "what goes wrong",
                         {"none", "drop", "repeat", "misplace", "stale", "flip", "swap",
                          "drop-message", "repeat-message", "hang", "unavailable"}},
                        {"faulty.at", Kind::Choice, "ps", "the receiving end", {"ps", "worker"}},
                        {"faulty.link", Kind::Count, "0", "the link's id"},
                        {"faulty.offset", Kind::Count, "0", "the chunk's offset"},
                        {"faulty.chunk",
                         Kind::Choice,
                         "given",
                         "or a round's first on every link",
                         {"given", "first"}},
                        {"faulty.round", Kind::Count, "auto", "the round; auto is every round"},
                        {"faulty.bit", Kind::Count, "0", "the bit to flip"}},
            .auto_chunk = 4096};
  }

  [[nodiscard]] Probe probe(const Settings& settings) const override {
    if (settings.options.text("faulty.fault") == "unavailable") throw Unavailable("as asked");
    return {};
  }

  [[nodiscard]] std::unique_ptr<Endpoint> open(const Settings& settings) const override {
    return std::make_unique<FaultyEndpoint>(settings);
  }
};

}  // namespace
}  // namespace psbench::transport

PSBENCH_TRANSPORT_MODULE(psbench::transport::FaultyTransport)
