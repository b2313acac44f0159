#include <fmt/format.h>
#include <poll.h>

#include <cstring>

#include "psbench/transport/verbs/connection.h"
#include "psbench/transport/verbs/failure.h"

namespace psbench::transport::verbs {
namespace {

constexpr int kResolveMilliseconds = 5000;
constexpr std::chrono::seconds kEventLimit{15};

// Acknowledging an event frees its private data. Its id cannot be destroyed until then.
using Event = Owned<rdma_cm_event, rdma_ack_cm_event>;

class CmConnector {
 public:
  explicit CmConnector(const ConnectionRequest& request, const net::Address& local)
      : request_(request), local_(local) {
    connection_->cm_channel.reset(
        check_created(rdma_create_event_channel(), "rdma_create_event_channel"));
  }

  std::unique_ptr<Connection> accept() {
    const CmId listener = make_id();
    check_errno(rdma_bind_addr(listener.get(), local_.get()), "rdma_bind_addr");
    check_errno(rdma_listen(listener.get(), SOMAXCONN), "rdma_listen");
    trade({reinterpret_cast<const char*>(rdma_get_local_addr(listener.get())), local_.length});
    while (!connection_->cm_id) connection_->cm_id = admit(next_event());

    make_queues();
    rdma_conn_param parameters = connection_parameters();
    check_errno(rdma_accept(id(), &parameters), "rdma_accept");
    expect(RDMA_CM_EVENT_ESTABLISHED);
    return std::move(connection_);
  }

  std::unique_ptr<Connection> connect() {
    net::Address peer = net::Address::unpack(trade(""));
    connection_->cm_id = make_id();
    if (rdma_resolve_addr(id(), local_.get(), peer.get(), kResolveMilliseconds) != 0) {
      throw_unreachable(request_.path, "rdma_resolve_addr: " + errno_text());
    }
    expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    check_errno(rdma_resolve_route(id(), kResolveMilliseconds), "rdma_resolve_route");
    expect(RDMA_CM_EVENT_ROUTE_RESOLVED);

    make_queues();
    const std::string& token = request_.settings.token;
    rdma_conn_param parameters = connection_parameters();
    parameters.private_data = token.data();
    parameters.private_data_len = static_cast<std::uint8_t>(token.size());
    if (rdma_connect(id(), &parameters) != 0)
      throw_unreachable(request_.path, "rdma_connect: " + errno_text());
    expect(RDMA_CM_EVENT_ESTABLISHED);
    return std::move(connection_);
  }

 private:
  [[nodiscard]] rdma_cm_id* id() const { return connection_->cm_id.get(); }

  std::string trade(const std::string& mine) {
    return net::trade(request_.side_channel, mine, *request_.spec.waiter);
  }

  CmId make_id() {
    CmId made = make_cm_id(connection_->cm_channel);
    auto tos = static_cast<std::uint8_t>(request_.settings.options.number("verbs.tos").value_or(0));
    if (tos != 0) {
      check_errno(rdma_set_option(made.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos),
                  "setting verbs.tos");
    }
    return made;
  }

  Event next_event() {
    const int fd = connection_->cm_channel->fd;
    const Clock::time_point deadline = Clock::now() + kEventLimit;
    request_.spec.waiter->until([&] { return poll_one(fd, POLLIN); },
                                [&] {
                                  if (poll_one(fd, POLLIN, Waiter::kNap)) return;
                                  net::check_peer_alive(request_.side_channel);
                                  if (Clock::now() > deadline)
                                    throw_unreachable(request_.path, "rdma_cm got no answer");
                                });
    rdma_cm_event* event = nullptr;
    check_errno(rdma_get_cm_event(connection_->cm_channel.get(), &event), "rdma_get_cm_event");
    return Event(event);
  }

  // Returns the id of a connection request that has the token, and rejects any other.
  CmId admit(Event event) {
    if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) return nullptr;
    CmId caller(event->id);
    const std::string& token = request_.settings.token;
    const rdma_conn_param& offer = event->param.conn;
    const bool known = offer.private_data_len >= token.size() &&
                       std::memcmp(offer.private_data, token.data(), token.size()) == 0;
    event.reset();
    if (known && !connection_->cm_id) return caller;
    rdma_reject(caller.get(), nullptr, 0);
    return nullptr;
  }

  void expect(rdma_cm_event_type type) {
    Event event = next_event();
    for (; event->event == RDMA_CM_EVENT_CONNECT_REQUEST; event = next_event())
      admit(std::move(event));
    if (event->event != type) {
      throw_unreachable(request_.path,
                        fmt::format("{}, status {}", rdma_event_str(event->event), event->status));
    }
  }

  void make_queues() {
    if (id()->verbs != request_.nic.context()) {
      throw_unreachable(request_.path, "the route leads through another RDMA device");
    }
    // iWARP has no ACK timeout, because TCP does its retransmission.
    if (std::uint8_t exponent = request_.timeout_exponent(); request_.own.fabric != Fabric::Iwarp) {
      check_errno(rdma_set_option(id(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &exponent,
                                  sizeof exponent),
                  "setting verbs.timeout");
    }
    connection_->queues = std::make_unique<Queues>(request_.nic, request_.sizes, id());
    request_.on_queues_created(*connection_->queues);
  }

  [[nodiscard]] rdma_conn_param connection_parameters() const {
    return {.responder_resources = request_.reads_in(),
            .initiator_depth = request_.reads_out(),
            .retry_count = kRetries,
            .rnr_retry_count = kReceiverNotReadyRetries};
  }

  const ConnectionRequest& request_;
  net::Address local_;
  std::unique_ptr<Connection> connection_ = std::make_unique<Connection>();
};

}  // namespace

std::unique_ptr<Connection> connect_by_cm(const ConnectionRequest& request,
                                          const net::Address& local) {
  CmConnector connector(request, local);
  auto connection = request.spec.listens ? connector.accept() : connector.connect();
  // Wait for both ends: the connecting end may be established first, and soft-iWARP then misses a
  // message that it sends at once.
  net::trade(request.side_channel, "", *request.spec.waiter);
  return connection;
}

}  // namespace psbench::transport::verbs
