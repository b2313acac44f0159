#include <random>

#include "psbench/transport/verbs/connection.h"
#include "psbench/transport/verbs/failure.h"

namespace psbench::transport::verbs {
namespace {

struct QueuePairInfo {
  std::uint32_t number = 0;
  std::uint32_t first_psn = 0;
};

void initialise(ibv_qp* pair, const ConnectionRequest& request) {
  ibv_qp_attr state{.qp_state = IBV_QPS_INIT,
                    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                    .pkey_index = request.nic.partition(),
                    .port_num = request.nic.port().number};
  check_status(ibv_modify_qp(pair, &state,
                             IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
               "ibv_modify_qp to INIT");
}

ibv_ah_attr route_to_peer(const ConnectionRequest& request) {
  const Options& options = request.settings.options;
  const bool global = request.own.fabric == Fabric::Roce || request.own.needs_grh ||
                      request.peer.needs_grh ||
                      request.own.gid.global.subnet_prefix != request.peer.gid.global.subnet_prefix;
  return {
      .grh = {.dgid = request.peer.gid,
              .sgid_index = static_cast<std::uint8_t>(request.nic.gid().index),
              .hop_limit = 255,
              .traffic_class = static_cast<std::uint8_t>(options.number("verbs.tos").value_or(0))},
      .dlid = request.peer.lid,
      .sl = static_cast<std::uint8_t>(options.number("verbs.sl").value_or(0)),
      .is_global = static_cast<std::uint8_t>(global ? 1 : 0),
      .port_num = request.nic.port().number};
}

void make_ready_to_receive(ibv_qp* pair, const ConnectionRequest& request,
                           const QueuePairInfo& peer) {
  constexpr std::uint8_t kRnrDelay = 12;  // 0.64 ms
  ibv_qp_attr state{.qp_state = IBV_QPS_RTR,
                    .path_mtu = static_cast<ibv_mtu>(std::min(request.own.mtu, request.peer.mtu)),
                    .rq_psn = peer.first_psn,
                    .dest_qp_num = peer.number,
                    .ah_attr = route_to_peer(request),
                    .max_dest_rd_atomic = request.reads_in(),
                    .min_rnr_timer = kRnrDelay};
  // On RoCE this step resolves the peer's MAC address.
  const int status =
      ibv_modify_qp(pair, &state,
                    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  if (status != 0) throw_unreachable(request.path, "ibv_modify_qp to RTR: " + errno_text(status));
}

void make_ready_to_send(ibv_qp* pair, const ConnectionRequest& request, const QueuePairInfo& own) {
  ibv_qp_attr state{.qp_state = IBV_QPS_RTS,
                    .sq_psn = own.first_psn,
                    .max_rd_atomic = request.reads_out(),
                    .timeout = request.timeout_exponent(),
                    .retry_cnt = kRetries,
                    .rnr_retry = kReceiverNotReadyRetries};
  check_status(ibv_modify_qp(pair, &state,
                             IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                 IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY),
               "ibv_modify_qp to RTS");
}

// A vendor id of 0 in the result means that the device lacks ECE.
ibv_ece ece_of(ibv_qp* pair) {
  ibv_ece own{};
  return ibv_query_ece(pair, &own) == 0 ? own : ibv_ece{};
}

// Moves to RTR with enhanced connection establishment (ECE), which enables features that both NICs
// have, such as adaptive routing. The listener applies its peer's options, its move to RTR reduces
// them to those that it supports too, and the peer applies the result. Returns whether any remain.
bool make_ready_with_ece(ibv_qp* pair, const ConnectionRequest& request,
                         const QueuePairInfo& peer) {
  const auto trade = [&](const ibv_ece& own) {
    return net::trade_struct(request.side_channel, own, *request.spec.waiter);
  };
  const ibv_ece own = ece_of(pair);
  const auto take = [&](ibv_ece theirs) {
    return own.vendor_id != 0 && theirs.vendor_id == own.vendor_id && theirs.options != 0 &&
           ibv_set_ece(pair, &theirs) == 0;
  };
  const ibv_ece offer = trade(own);
  const bool taken = take(request.spec.listens ? offer : trade({}));
  make_ready_to_receive(pair, request, peer);
  if (!request.spec.listens) return taken;
  const ibv_ece answer = taken ? ece_of(pair) : ibv_ece{};
  trade(answer);
  return answer.options != 0;
}

}  // namespace

std::unique_ptr<Connection> connect_directly(const ConnectionRequest& request) {
  if (request.own.gid_type != request.peer.gid_type) {
    throw_unreachable(request.path, "one end uses RoCE v1 and the other v2");
  }
  check_partitions(request.path, request.own.partition_key, request.peer.partition_key);
  auto connection = std::make_unique<Connection>();
  connection->queues = std::make_unique<Queues>(request.nic, request.sizes, nullptr);
  ibv_qp* pair = connection->queues->pair();
  initialise(pair, request);
  request.on_queues_created(*connection->queues);

  // The first PSN is random, so that a late packet for an earlier QP with this number is rejected.
  const QueuePairInfo own{.number = pair->qp_num, .first_psn = std::random_device()() & 0xFFFFFFU};
  connection->agreed_on_ece = make_ready_with_ece(
      pair, request, net::trade_struct(request.side_channel, own, *request.spec.waiter));
  make_ready_to_send(pair, request, own);
  net::trade(request.side_channel, "", *request.spec.waiter);  // Now both ends can receive.
  return connection;
}

}  // namespace psbench::transport::verbs
