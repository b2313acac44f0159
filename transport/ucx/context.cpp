#include "psbench/transport/ucx/context.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>

#include "psbench/base/environment.h"
#include "psbench/transport/host_memory.h"
#include "psbench/transport/rdma_ports.h"
#include "psbench/transport/traits.h"

namespace psbench::transport::ucx {
namespace {

Mode mode_named(const std::string& name) {
  if (name == "tag") return Mode::Tag;
  if (name == "rma") return Mode::Rma;
  if (name == "put") return Mode::Put;
  return name == "mapped" ? Mode::Mapped : Mode::ActiveMessage;
}

// By default, UCX listens on every interface, and stripes over any that look alike. A task needs
// only its data interface and its own RDMA port.
std::string devices_for(const Settings& settings) {
  std::vector<std::string> devices;
  // UCX takes an interface's first address, and the loopback's reaches no other host.
  if (settings.one_host || settings.interface != "lo") devices.push_back(settings.interface);
  for (const Device& port : assignable_ports(settings)) {
    if (settings.device.empty() || settings.device == port.name) devices.push_back(port.name);
  }
  if (devices.empty()) {
    throw Unavailable(fmt::format(
        "UCX's tcp lane cannot use {}, which is on the loopback interface; move the address to a "
        "dummy interface, or use --transport tcp",
        settings.host));
  }
  return fmt::format("{}", fmt::join(devices, ","));
}

// Returns the lanes that are left and a note, if some of the wanted ones would fail. Before 1.16,
// UCX tries neither lane against the peer, and aborts on its first use (cma_iface.c, mm_posix.c).
std::optional<std::pair<std::string, std::string>> usable_lanes(const std::string& wanted,
                                                                const Settings& settings) {
  const bool isolated = !settings.reaches_peer_processes;
  if (!isolated && can_use_cma()) return std::nullopt;
  const std::string reason =
      isolated
          ? "the tasks on this machine may not access each other's processes, as in separate "
            "user or PID namespaces; start them in one container, or with Apptainer's --sharens"
          : "process_vm_readv is denied here; in a container, --cap-add SYS_PTRACE allows it";
  std::vector<std::string> unusable{"cma"};
  if (isolated) unusable.emplace_back("posix");
  // The sysv lane looks its peer's PID up in /proc (mm_ep.c, uct_ep_keepalive_init).
  if (isolated && in_pid_namespace()) unusable.emplace_back("sysv");
  const std::string left = without_lanes(wanted, unusable, reason);
  if (left == wanted) return std::nullopt;
  const std::string names =
      fmt::format("{}{}{}", fmt::join(unusable.begin(), unusable.end() - 1, ", "),
                  isolated ? " and " : "", unusable.back());
  return std::pair(left, fmt::format("UCX's {} {} left out, since {}", names,
                                     isolated ? "lanes are" : "lane is", reason));
}

// Before UCX 1.16, and with the older protocols, a get or put ignores the memory type.
bool rma_supports_gpu_memory() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  ucp_get_version(&major, &minor, &release);
  const char* protocols = std::getenv("UCX_PROTO_ENABLE");
  return std::pair(major, minor) >= std::pair(1U, 16U) &&
         (protocols == nullptr || std::tolower(*protocols) == 'y');
}

void require_cuda_support(ucp_context_h context, Mode mode) {
  if (mode == Mode::Mapped)
    throw Unavailable("ucx.mode=mapped is for host memory; use --transport cuda-ipc");
  if ((mode == Mode::Rma || mode == Mode::Put) && !rma_supports_gpu_memory()) {
    throw Unavailable(
        "ucx.mode=rma or put on GPU memory needs UCX 1.16 or later, with UCX_PROTO_ENABLE left on; "
        "use ucx.mode=am or tag");
  }
  ucp_context_attr_t found{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  check(ucp_context_query(context, &found), "ucp_context_query");
  if ((found.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) == 0) {
    throw Unavailable(
        "this UCX has no CUDA support; build against one that has, such as conda-forge's, and keep "
        "cuda_copy in ucx.tls");
  }
}

}  // namespace

std::vector<Device> assignable_ports(const Settings& settings) {
  if (settings.options.text("ucx.devices") != "auto" || std::getenv("UCX_NET_DEVICES") != nullptr ||
      !has_rdma_lanes(wanted_lanes(settings.options.text("ucx.tls")))) {
    return {};
  }
  constexpr int kChannelAdapter = 1;
  constexpr int kUnspecified = 7;  // EFA has this node type, and no network interface.
  std::vector<SysfsPort> ports = active_rdma_ports();
  std::erase_if(ports, [&](const SysfsPort& port) {
    if (!port.can_be_opened()) return true;
    const int type = leading_number(port.device() / "node_type");
    return type != kUnspecified && (type != kChannelAdapter || (settings.interface_chosen &&
                                                                !port.carries(settings.interface)));
  });
  keep_best_ports(ports);
  std::vector<Device> devices;
  for (const SysfsPort& port : ports) devices.push_back({port.name(), port.pci_address()});
  return devices;
}

void check(ucs_status_t status, const char* call, std::uint64_t shared_bytes) {
  if (status == UCS_OK) return;
  const std::string message =
      fmt::format("{}: {}{}", call, ucs_status_string(status), dev_shm_advice(shared_bytes));
  if (status == UCS_ERR_CONNECTION_RESET || status == UCS_ERR_ENDPOINT_TIMEOUT)
    throw PeerLost(message);
  throw Error(message);
}

Context::Context(const Settings& settings)
    : mode_(mode_named(settings.options.text("ucx.mode"))),
      facts_(variables_with_prefix(kVariablePrefix)) {
  if (mode_ == Mode::Mapped && !settings.one_host)
    throw Unavailable("ucx.mode=mapped shares memory, which hosts cannot; use am, tag, rma or put");
  listen_for_unused_variables();
  ucp_config_t* read = nullptr;
  check(ucp_config_read(nullptr, nullptr, &read), "reading the UCX_ variables");
  const Owned<ucp_config_t, ucp_config_release> config(read);

  std::string lanes = settings.options.text("ucx.tls");
  if (lanes != "auto") facts_.erase("UCX_TLS");
  if (const auto fewer = usable_lanes(wanted_lanes(lanes), settings)) {
    facts_.erase("UCX_TLS");
    std::tie(lanes, facts_[kNoteFact]) = *fewer;
    facts_["ucx.tls"] = lanes;
  }
  wants_dev_shm_ = has_shared_memory_lanes(wanted_lanes(lanes));
  if (lanes != "auto") check(ucp_config_modify(read, "TLS", lanes.c_str()), "setting ucx.tls");
  std::string devices = settings.options.text("ucx.devices");
  if (devices == "auto" && !facts_.contains("UCX_NET_DEVICES")) devices = devices_for(settings);
  if (devices != "auto") {
    check(ucp_config_modify(read, "NET_DEVICES", devices.c_str()), "setting ucx.devices");
    facts_["ucx.devices"] = devices;
    facts_.erase("UCX_NET_DEVICES");
  }

  // Without NVLink, UCX would emulate each get with small messages through host memory.
  if (settings.gpu != nullptr && mode_ == Mode::Rma && rma_supports_gpu_memory() &&
      facts_.try_emplace("UCX_CUDA_IPC_ENABLE_GET_ZCOPY", "on").second) {
    check(ucp_config_modify(read, "CUDA_IPC_ENABLE_GET_ZCOPY", "on"), "enabling cuda_ipc's gets");
  }

  // Frames are active messages in every mode.
  std::uint64_t features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  if (mode_ == Mode::Tag) features |= UCP_FEATURE_TAG;
  if (mode_ != Mode::ActiveMessage && mode_ != Mode::Tag) features |= UCP_FEATURE_RMA;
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

Facts Context::facts() const {
  Facts facts = facts_;
  for (const std::string& variable : unused_variables()) facts.erase(variable);
  return facts;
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
        "allocating memory (is `ulimit -l` large enough?)", bytes);
  ucp_mem_attr_t found{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
  check(ucp_mem_query(handle_, &found), "ucp_mem_query");
  bytes_ = {static_cast<std::byte*>(found.address), bytes};
  huge_page_view(bytes_);  // This faults in huge pages, which outlast the view.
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
