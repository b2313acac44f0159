#include "psbench/transport/ucx/worker.h"

#include <fmt/format.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <set>
#include <sstream>

namespace psbench::transport::ucx {
namespace {

// Free space below this is blamed for a failure. The margin is wide because a worker that fails
// frees what it took, and so may others.
constexpr std::uint64_t kLittleDevShm = 4 * kDevShmForAWorker;

bool is_eager(const ucp_am_recv_param_t& details) {
  return (details.recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0;
}

}  // namespace

#if UCP_API_VERSION >= UCP_VERSION(1, 14)

std::set<std::string> lanes_of(ucp_ep_h endpoint) {
  std::array<ucp_transport_entry_t, 64> entries{};
  ucp_ep_attr_t found{
      .field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
      .transports = {entries.data(), entries.size(), sizeof(ucp_transport_entry_t)}};
  check(ucp_ep_query(endpoint, &found), "ucp_ep_query");
  std::set<std::string> lanes;
  for (const auto& entry : std::span(entries).first(found.transports.num_entries)) {
    lanes.insert(fmt::format("{}/{}", entry.transport_name, entry.device_name));
  }
  return lanes;
}

#else

static int close_stream(std::FILE* stream) { return std::fclose(stream); }

// Reads lines such as "#  lane[0]:  2:rc_mlx5/mlx5_0:1.0 md[4]  -> md[4]/ib/sysdev[255] am".
std::set<std::string> lanes_of(ucp_ep_h endpoint) {
  std::string text(64 << 10, 0);
  {
    const Owned<std::FILE, close_stream> stream(::fmemopen(text.data(), text.size(), "w"));
    if (!stream) throw Error("fmemopen: " + errno_text());
    ucp_ep_print_info(endpoint, stream.get());
  }
  std::set<std::string> lanes;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (word.starts_with("lane[") && words >> word) {
      const std::size_t start = word.find(':') + 1;
      lanes.insert(word.substr(start, word.rfind('.') - start));
    }
  }
  return lanes;
}

#endif

ucp_request_param_t params_for(const Region* region) {
  ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .memory_type = memory_type_of(*region)};
#if UCP_API_VERSION >= UCP_VERSION(1, 14)
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  parameters.memh = MappedRegion::of(region).handle();
#endif
  return parameters;
}

bool Request::done() const {
  const ucs_status_t status = request_ ? ucp_request_check_status(request_.get()) : UCS_OK;
  if (status == UCS_INPROGRESS) return false;
  check(status, call_);
  return true;
}

void Request::cancel(ucp_worker_h worker) const {
  if (request_) ucp_request_cancel(worker, request_.get());
}

Worker::Worker(const Context& context) {
  const ucp_worker_params_t wanted{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  const FileDescriptor room = context.wants_dev_shm() ? lock_dev_shm_if_low() : FileDescriptor();
  check(ucp_worker_create(context.get(), &wanted, &worker), "ucp_worker_create", kLittleDevShm);
  worker_.reset(worker);
  check(ucp_worker_get_efd(worker, &event_fd_), "ucp_worker_get_efd");
  for (const unsigned id : {kLendingHandler, kLandingHandler, kPieceHandler}) {
    const std::uint32_t lasting = id == kLendingHandler ? UCP_AM_FLAG_PERSISTENT_DATA : 0;
    const ucp_am_handler_param_t handler{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .flags = UCP_AM_FLAG_WHOLE_MSG | lasting,
        .cb = id == kPieceHandler ? deliver_piece : deliver,
        .arg = this};
    check(ucp_worker_set_am_recv_handler(worker, &handler), "ucp_worker_set_am_recv_handler");
  }
}

ucs_status_t Worker::deliver(void* worker, const void* header, std::size_t header_size, void* data,
                             std::size_t size, const ucp_am_recv_param_t* details) noexcept {
  const bool brief = header_size == sizeof(BriefEnvelope);
  if (!brief && header_size != sizeof(Envelope)) return UCS_OK;
  Envelope envelope;
  if (brief) {
    envelope = static_cast<const BriefEnvelope*>(header)->with_payload_of(size);
  } else {
    std::memcpy(&envelope, header, sizeof envelope);
  }
  FrameSink* sink = static_cast<Worker*>(worker)->sink_of(envelope.link);
  // Returning UCS_OK drops the data, and the send still succeeds.
  return sink != nullptr && sink->on_frame({envelope.frame, brief, data, size, is_eager(*details)})
             ? UCS_INPROGRESS
             : UCS_OK;
}

ucs_status_t Worker::deliver_piece(void* worker, const void* header, std::size_t header_size,
                                   void* data, std::size_t size,
                                   const ucp_am_recv_param_t* details) noexcept {
  if (header_size != 0 && header_size != sizeof(PieceAddress)) return UCS_OK;
  const auto* address = header_size != 0 ? static_cast<const PieceAddress*>(header) : nullptr;
  FrameSink* sink = static_cast<Worker*>(worker)->sink_of(address != nullptr ? address->link : 0);
  return sink != nullptr && sink->on_piece(address, data, size, is_eager(*details)) ? UCS_INPROGRESS
                                                                                    : UCS_OK;
}

std::uint64_t Worker::join(FrameSink& sink) {
  sinks_.push_back(&sink);
  return sinks_.size() - 1;
}

bool Worker::progress() {
  if (ucp_worker_progress(get()) == 0) return false;
  // That progress may have served sleeping links and consumed their event, so wake them.
  if (sinks_.size() > 1) wake_sleepers_on(event_fd_);
  return true;
}

std::string Worker::address() const {
  ucp_address_t* address = nullptr;
  std::size_t size = 0;
  check(ucp_worker_get_address(get(), &address, &size), "ucp_worker_get_address");
  const auto release = [this](ucp_address_t* owned) { ucp_worker_release_address(get(), owned); };
  const std::unique_ptr<ucp_address_t, decltype(release)> owner(address, release);
  return {reinterpret_cast<const char*>(address), size};
}

ucp_ep_h Worker::connect(const std::string& peer_address) const {
  const ucp_ep_params_t wanted{
      .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
      .address = reinterpret_cast<const ucp_address_t*>(peer_address.data())};
  ucp_ep_h endpoint = nullptr;
  const ucs_status_t status = ucp_ep_create(get(), &wanted, &endpoint);
  if (status == UCS_ERR_UNREACHABLE) {
    throw Error(
        "no UCX lane reaches the peer; widen ucx.tls and ucx.devices, or UCX_TLS and "
        "UCX_NET_DEVICES");
  }
  check(status, "ucp_ep_create");
  return endpoint;
}

bool Worker::arm() const {
  const ucs_status_t status = ucp_worker_arm(get());
  if (status == UCS_ERR_BUSY) return false;
  check(status, "ucp_worker_arm");
  return true;
}

}  // namespace psbench::transport::ucx
