#include "psbench/transport/ucx/context.h"

#include <fmt/format.h>
#include <unistd.h>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/rdma_ports.h"

namespace psbench::transport::ucx {
namespace {

Mode mode_named(const std::string& name) {
  if (name == "tag") return Mode::Tag;
  if (name == "rma") return Mode::Rma;
  return name == "mapped" ? Mode::Mapped : Mode::ActiveMessage;
}

// Left alone, UCX listens on every interface, and stripes over any that look alike. A run needs
// its data interface and the RDMA ports only.
std::string devices_for(const Settings& settings) {
  constexpr int kChannelAdapter = 1;
  std::string devices = settings.interface;
  for (const SysfsPort& port : active_rdma_ports()) {
    if (leading_number(port.device() / "node_type") == kChannelAdapter &&
        (!settings.interface_chosen || port.carries(settings.interface))) {
      devices +=
          fmt::format(",{}:{}", port.device().filename().string(), port.folder.filename().string());
    }
  }
  return devices;
}

void require_cuda_support(ucp_context_h context, Mode mode) {
  if (mode == Mode::Mapped)
    throw Unavailable("ucx.mode=mapped is for host memory; use --transport cuda-ipc");
  ucp_context_attr_t found{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  check(ucp_context_query(context, &found), "ucp_context_query");
  if ((found.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) == 0) {
    throw Unavailable(
        "this UCX has no CUDA support; build against one that has, such as conda-forge's, and keep "
        "cuda_copy in ucx.tls");
  }
}

Facts users_variables() {
  Facts variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string assignment = *entry;
    const std::size_t equals = assignment.find('=');
    if (assignment.starts_with("UCX_"))
      variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return variables;
}

}  // namespace

void check(ucs_status_t status, const char* call) {
  if (status == UCS_OK) return;
  const std::string message = fmt::format("{}: {}", call, ucs_status_string(status));
  if (status == UCS_ERR_CONNECTION_RESET || status == UCS_ERR_ENDPOINT_TIMEOUT)
    throw PeerLost(message);
  throw Error(message);
}

Context::Context(const Settings& settings)
    : mode_(mode_named(settings.options.text("ucx.mode"))), facts_(users_variables()) {
  if (mode_ == Mode::Mapped && !settings.one_host)
    throw Unavailable("ucx.mode=mapped shares memory, which hosts cannot; use am, tag or rma");
  ucp_config_t* read = nullptr;
  check(ucp_config_read(nullptr, nullptr, &read), "reading the UCX_ variables");
  const Owned<ucp_config_t, ucp_config_release> config(read);

  const std::string& lanes = settings.options.text("ucx.tls");
  if (lanes != "auto") check(ucp_config_modify(read, "TLS", lanes.c_str()), "setting ucx.tls");
  std::string devices = settings.options.text("ucx.devices");
  if (devices == "auto" && !facts_.contains("UCX_NET_DEVICES")) devices = devices_for(settings);
  if (devices != "auto") {
    check(ucp_config_modify(read, "NET_DEVICES", devices.c_str()), "setting ucx.devices");
    facts_["ucx.devices"] = devices;
  }

  // Frames are active messages in every mode.
  std::uint64_t features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  if (mode_ == Mode::Tag) features |= UCP_FEATURE_TAG;
  if (mode_ == Mode::Rma || mode_ == Mode::Mapped) features |= UCP_FEATURE_RMA;
  const ucp_params_t wanted{
      .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
      .features = features,
      .mt_workers_shared = 1};
  ucp_context_h context = nullptr;
  check(ucp_init(&wanted, read, &context), "ucp_init");
  context_.reset(context);
  facts_["ucx.version"] = ucp_get_version_string();
  if (settings.gpu != nullptr) {
    require_cuda_support(context, mode_);
    facts_[kGpuPathFact] = "ucx";
  }
}

MappedRegion::MappedRegion(const Context& context, std::unique_ptr<Region> memory)
    : context_(context.get()), memory_(std::move(memory)), bytes_(memory_->bytes()) {
  const ucp_mem_map_params_t wanted{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                  UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                  UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                    .address = bytes_.data(),
                                    .length = bytes_.size(),
                                    .memory_type = memory_type_of(*memory_)};
  check(ucp_mem_map(context_, &wanted, &handle_),
        "registering memory (is `ulimit -l` large enough?)");
}

MappedRegion::MappedRegion(const Context& context, std::uint64_t bytes) : context_(context.get()) {
  const ucp_mem_map_params_t wanted{
      .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
      .length = bytes,
      .flags = UCP_MEM_MAP_ALLOCATE};
  check(ucp_mem_map(context_, &wanted, &handle_),
        "allocating memory (is `ulimit -l` large enough?)");
  ucp_mem_attr_t found{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
  check(ucp_mem_query(handle_, &found), "ucp_mem_query");
  bytes_ = {static_cast<std::byte*>(found.address), bytes};
  huge_page_view(bytes_);  // Places the pages; they stay huge after the view has gone.
}

MappedRegion::~MappedRegion() { ucp_mem_unmap(context_, handle_); }

std::string MappedRegion::packed_key() const {
  void* packed = nullptr;
  std::size_t size = 0;
  check(ucp_rkey_pack(context_, handle_, &packed, &size), "ucp_rkey_pack");
  const Owned<void, ucp_rkey_buffer_release> owner(packed);
  return {static_cast<const char*>(packed), size};
}

}  // namespace psbench::transport::ucx
