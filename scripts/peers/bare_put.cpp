// bare_put CHUNK_BYTES VECTOR_BYTES IN_FLIGHT: prints the MB/s of the least that checked puts over
// UCX's shared memory must do. One thread stamps each chunk of a vector and puts it into its own
// place, and then sends a fence and one message. Another reads the stamps, and acknowledges.
#include <ucp/api/ucp.h>

#include <string>
#include <thread>

#include "bare.h"

namespace {

struct Shape {
  std::size_t chunk_words = 0;
  std::size_t vector_words = 0;
  std::uint32_t in_flight = 0;

  [[nodiscard]] std::uint32_t rounds() const { return (1U << 30) / vector_words; }
  [[nodiscard]] std::size_t start_of(std::uint32_t round) const {
    return round % in_flight * vector_words;
  }
};

constexpr ucp_request_param_t kDefaults{};

struct alignas(128) End {
  ucp_worker_h worker = nullptr;
  ucp_ep_h endpoint = nullptr;
  Words words;
  std::uint32_t signals = 0;
};

void check(ucs_status_t status) { insist(status == UCS_OK, ucs_status_string(status)); }

ucp_ep_h connect(ucp_worker_h from, ucp_worker_h to) {
  ucp_address_t* address = nullptr;
  std::size_t size = 0;
  check(ucp_worker_get_address(to, &address, &size));
  const ucp_ep_params_t wanted{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
  ucp_ep_h endpoint = nullptr;
  check(ucp_ep_create(from, &wanted, &endpoint));
  return endpoint;
}

// A put is a copy only into memory that UCX has allocated.
ucp_rkey_h allocate_for_puts(ucp_context_h context, ucp_ep_h endpoint, Words& words) {
  const ucp_mem_map_params_t wanted{
      .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
      .length = words.size_bytes(),
      .flags = UCP_MEM_MAP_ALLOCATE};
  ucp_mem_h memory = nullptr;
  check(ucp_mem_map(context, &wanted, &memory));
  ucp_mem_attr_t found{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
  check(ucp_mem_query(memory, &found));
  words = {static_cast<std::uint32_t*>(found.address), words.size()};
  void* packed = nullptr;
  std::size_t size = 0;
  check(ucp_rkey_pack(context, memory, &packed, &size));
  ucp_rkey_h key = nullptr;
  check(ucp_ep_rkey_unpack(endpoint, packed, &key));
  return key;
}

ucs_status_t on_message(void* argument, const void* /*header*/, std::size_t /*header_size*/,
                        void* /*data*/, std::size_t /*size*/,
                        const ucp_am_recv_param_t* /*details*/) {
  ++static_cast<End*>(argument)->signals;
  return UCS_OK;
}

void open(End& end, ucp_context_h context, const Shape& shape) {
  const ucp_worker_params_t defaults{};
  check(ucp_worker_create(context, &defaults, &end.worker));
  const ucp_am_handler_param_t handler{.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                     UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                     UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                       .cb = on_message,
                                       .arg = &end};
  check(ucp_worker_set_am_recv_handler(end.worker, &handler));
  end.words = huge_vector(shape.vector_words * shape.in_flight);
}

void finish(const End& end, void* request) {
  if (request == nullptr) return;
  insist(!UCS_PTR_IS_ERR(request), "sending");
  while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(end.worker);
  ucp_request_free(request);
}

void send_signal(const End& end) {
  finish(end, ucp_am_send_nbx(end.endpoint, 0, nullptr, 0, nullptr, 0, &kDefaults));
}

void receive(const Shape& shape, End& end) {
  pin_to_nth_allowed_cpu(0);
  for (std::uint32_t round = 0; round < shape.rounds(); ++round) {
    while (end.signals <= round) ucp_worker_progress(end.worker);
    const Words vector = end.words.subspan(shape.start_of(round), shape.vector_words);
    for (std::size_t at = 0; at < vector.size(); at += shape.chunk_words)
      insist(vector[at] == round + 1, "a stamp is right");
    send_signal(end);
  }
}

void send(const Shape& shape, End& end, Words target, ucp_rkey_h key) {
  pin_to_nth_allowed_cpu(1);
  const std::size_t bytes = shape.chunk_words * 4;
  const auto start = std::chrono::steady_clock::now();
  for (std::uint32_t round = 0; round < shape.rounds(); ++round) {
    while (end.signals + shape.in_flight <= round) ucp_worker_progress(end.worker);
    const std::size_t begin = shape.start_of(round);
    for (std::size_t at = begin; at < begin + shape.vector_words; at += shape.chunk_words) {
      end.words[at] = round + 1;
      const auto place = reinterpret_cast<std::uintptr_t>(&target[at]);
      finish(end, ucp_put_nbx(end.endpoint, &end.words[at], bytes, place, key, &kDefaults));
    }
    check(ucp_worker_fence(end.worker));
    send_signal(end);
  }
  while (end.signals < shape.rounds()) ucp_worker_progress(end.worker);
  print_rate(4.0 * shape.rounds() * static_cast<double>(shape.vector_words), start);
}

}  // namespace

int main(int argc, char** argv) {
  insist(argc == 4, "usage: bare_put CHUNK_BYTES VECTOR_BYTES IN_FLIGHT");
  const Shape shape{std::stoul(argv[1]) / 4, std::stoul(argv[2]) / 4,
                    static_cast<std::uint32_t>(std::stoul(argv[3]))};
  setenv("UCX_TLS", "sm,self", 1);
  const ucp_params_t wanted{.field_mask = UCP_PARAM_FIELD_FEATURES,
                            .features = UCP_FEATURE_AM | UCP_FEATURE_RMA};
  ucp_context_h context = nullptr;
  check(ucp_init(&wanted, nullptr, &context));
  End sender;
  End receiver;
  open(sender, context, shape);
  open(receiver, context, shape);
  sender.endpoint = connect(sender.worker, receiver.worker);
  receiver.endpoint = connect(receiver.worker, sender.worker);
  ucp_rkey_h key = allocate_for_puts(context, sender.endpoint, receiver.words);
  const std::jthread receiving([&] { receive(shape, receiver); });
  send(shape, sender, receiver.words, key);
}
