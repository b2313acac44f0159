// Wraps the transport that PSBENCH_SPOILED names, and spoils one payload of one round in the whole
// launch. The real link still lands or lends every payload, in host or GPU memory.
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/net/socket.h"
#include "psbench/transport/registry.h"

namespace psbench::transport {
namespace {

constexpr std::uint64_t kPage = 4096;

std::string wrapped_name() {
  const char* name = std::getenv("PSBENCH_SPOILED");
  return name != nullptr ? name : kDefaultTransport;
}

class SpoilingLink final : public Link {
 public:
  SpoilingLink(std::unique_ptr<Link> real, const LinkSpec& spec, const Settings& settings)
      : real_(std::move(real)), spec_(spec), settings_(settings), copy_(spec.max_payload) {
    if (settings.gpu == nullptr) return;
    pinned_ = settings.gpu->pin(copy_.bytes());
    lent_ = settings.gpu->allocate(spec.max_payload);
  }

  std::string address() override { return real_->address(); }
  void connect(const std::string& peer_address) override { real_->connect(peer_address); }
  void send(const Message& message) override { real_->send(message); }
  void flush() override { real_->flush(); }
  [[nodiscard]] Facts facts() const override { return real_->facts(); }

  Message receive() override {
    const Message message = real_->receive();
    if (message.size == 0) return message;
    const std::span<std::byte> payload = copy_.bytes().first(message.size);
    std::byte* landed = spec_.inbox ? spec_.inbox.data() + message.offset : nullptr;
    if (landed != nullptr) move(payload.data(), landed, message.size);
    for (std::uint64_t done = 0; landed == nullptr && done < message.size; real_->release()) {
      const auto part = real_->borrow();
      move(&payload[done], part.data(), part.size());
      done += part.size();
    }
    const bool spoiled = spoil(message, payload);
    if (landed != nullptr && spoiled) move(landed, payload.data(), message.size);
    view_ = payload;
    if (landed == nullptr && lent_) {
      move(lent_->bytes().data(), payload.data(), message.size);
      view_ = lent_->bytes().first(message.size);
    }
    return message;
  }

  std::span<const std::byte> borrow() override { return view_; }
  void release() override {}

 private:
  void move(std::byte* to, const std::byte* from, std::uint64_t bytes) const {
    if (settings_.gpu == nullptr) {
      std::memcpy(to, from, bytes);
      return;
    }
    settings_.gpu->copy(to, from, bytes);
    settings_.gpu->finish();
  }

  // Only one socket can have a name, so only one link of all tasks wins.
  bool claim() {
    sockaddr_un name{.sun_family = AF_UNIX};
    ("spoiling-" + settings_.token).copy(&name.sun_path[1], sizeof name.sun_path - 1);
    FileDescriptor socket = net::make_socket(AF_UNIX);
    if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0)
      return false;
    claim_ = std::move(socket);
    return true;
  }

  bool spoil(const Message& message, std::span<std::byte> payload) {
    const Options& options = settings_.options;
    const std::string& fault = options.text("spoiling.fault");
    const std::uint64_t round = message.tag >> 2;
    const std::uint64_t chosen = options.number("spoiling.round").value_or(0);
    if (round < chosen) earlier_[message.offset].assign(payload.begin(), payload.end());
    const std::uint64_t size = options.number("spoiling.size").value_or(0);
    const bool suits = size > 0 ? payload.size() == size : payload.size() >= 3 * kPage;
    if (fault == "none" || round != chosen || !suits ||
        spec_.listens != (options.text("spoiling.at") == "listener") || !claim())
      return false;
    const std::vector<std::byte>& earlier = earlier_.at(message.offset);
    if (fault == "word") payload[(kPage + 1000) % payload.size()] ^= std::byte{1};
    if (fault == "page") std::copy_n(&earlier[kPage], kPage, &payload[kPage]);
    if (fault == "body") std::copy(earlier.begin() + 64, earlier.end(), payload.begin() + 64);
    return true;
  }

  std::unique_ptr<Link> real_;
  LinkSpec spec_;
  const Settings& settings_;
  Mapping copy_;
  std::shared_ptr<void> pinned_;
  std::unique_ptr<Region> lent_;
  std::span<const std::byte> view_;
  std::map<std::uint64_t, std::vector<std::byte>> earlier_;
  FileDescriptor claim_;
};

class SpoilingEndpoint final : public Endpoint {
 public:
  explicit SpoilingEndpoint(const Settings& settings)
      : settings_(settings), real_(find_transport(wrapped_name()).open(settings_)) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse use) override {
    return real_->allocate(bytes, use);
  }
  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return std::make_unique<SpoilingLink>(real_->make_link(spec), spec, settings_);
  }
  [[nodiscard]] bool lends_senders_memory() const override { return real_->lends_senders_memory(); }

 private:
  Settings settings_;
  std::unique_ptr<Endpoint> real_;
};

class SpoilingTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    using Kind = OptionSpec::Kind;
    Description description = find_transport(wrapped_name()).describe();
    description.name = "spoiling";
    description.summary = "a test double that spoils another transport's data";
    description.options.insert(
        description.options.end(),
        {{"spoiling.fault",
          Kind::Choice,
          "none",
          "the lowest bit of a word, or a page or all but 64 bytes from an earlier round",
          {"none", "word", "page", "body"}},
         {"spoiling.at", Kind::Choice, "listener", "the receiving end", {"listener", "dialler"}},
         {"spoiling.size", Kind::Count, "0", "the payload's bytes; 0 is any from three pages up"},
         {"spoiling.round", Kind::Count, "0", "the round, with those of the warm-up"}});
    return description;
  }

  [[nodiscard]] Probe probe(const Settings& settings) const override {
    return find_transport(wrapped_name()).probe(settings);
  }

  [[nodiscard]] std::unique_ptr<Endpoint> open(const Settings& settings) const override {
    return std::make_unique<SpoilingEndpoint>(settings);
  }
};

}  // namespace
}  // namespace psbench::transport

PSBENCH_TRANSPORT_MODULE(psbench::transport::SpoilingTransport)
