// The providers' rules for registration, transfers, completions and domains.
#include <fcntl.h>
#include <fmt/format.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_ext.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "../hooked.h"
#include "../sysfs_counter.h"
#include "personality.h"
#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/libfabric/handles.h"

// The linker's --wrap gives this its name.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" int __real_fi_fabric(fi_fabric_attr* wanted, fid_fabric** made, void* context);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

namespace personality {
namespace {

using psbench::transport::libfabric::Fid;
using Clock = std::chrono::steady_clock;

// Each object's context, which psbench leaves unused, points to one of these.
struct DomainState {
  std::string nic;
  std::mutex mutex;
  std::set<std::thread::id> threads;

  void use() {
    const std::scoped_lock lock(mutex);
    threads.insert(std::this_thread::get_id());
  }
};

struct QueueState {
  DomainState* domain;
  int wait_fd = -1;
  bool signalled = false;
  std::deque<fi_cq_data_entry> unread_writes;
  Clock::time_point read_from;
};

struct EndpointState {
  DomainState* domain;
  int bound_regions = 0;
};

struct RegionState {
  fid_mr handle{};
  Fid<fid_mr> real;
  DomainState* domain;
  iovec range;
  std::uint64_t access;
  EndpointState* endpoint = nullptr;
};

template <class State>
State& state_of(const fid& object) {
  return *static_cast<State*>(object.context);
}

template <class State>
int close_with_state(fid* object) {
  const std::unique_ptr<State> state(&state_of<State>(*object));
  return Hooked<fi_ops, State>::real.close(object);
}

// Registration

int close_region(fid* object) {
  const std::unique_ptr<RegionState> region(&state_of<RegionState>(*object));
  if (region->endpoint != nullptr) --region->endpoint->bound_regions;
  return 0;
}

int bind_region(fid* object, fid* endpoint, std::uint64_t /*flags*/) {
  auto& region = state_of<RegionState>(*object);
  if (!plays("cxi") || region.endpoint != nullptr) return -FI_EINVAL;
  region.endpoint = &state_of<EndpointState>(*endpoint);
  ++region.endpoint->bound_regions;
  return 0;
}

// On cxi, a region has no key until it is bound to an endpoint and enabled (cxip_mr.c).
int enable_region(fid* object, int /*command*/, void* /*argument*/) {
  auto& region = state_of<RegionState>(*object);
  if (region.endpoint == nullptr) return -FI_EINVAL;
  if ((region.access & FI_REMOTE_WRITE) != 0) region.handle.key = fi_mr_key(region.real.get());
  return 0;
}

int register_region(fid* domain, const fi_mr_attr* wanted, std::uint64_t flags, fid_mr** made) {
  static fi_ops table{sizeof(fi_ops), close_region, bind_region, enable_region};
  static std::atomic<std::uint64_t> next_key = 1;
  const iovec range = *wanted->mr_iov;
  // The carrier takes offsets. In a region that begins at zero, they are virtual addresses.
  const iovec from_zero{nullptr, reinterpret_cast<std::uintptr_t>(range.iov_base) + range.iov_len};
  fi_mr_attr carried = *wanted;
  carried.requested_key = next_key++;
  if (!plays("cxi")) carried.mr_iov = &from_zero;
  fid_mr* real = nullptr;
  if (const int status = Hooked<fi_ops_mr>::real.regattr(domain, &carried, flags, &real))
    return status;
  auto* region = new RegionState{.real = Fid<fid_mr>(real),
                                 .domain = &state_of<DomainState>(*domain),
                                 .range = range,
                                 .access = wanted->access};
  region->handle = {
      {FI_CLASS_MR, region, &table}, region, plays("cxi") ? FI_KEY_NOTAVAIL : fi_mr_key(real)};
  *made = &region->handle;
  return 0;
}

// Transfers

// EFA and verbs hand the descriptor's key to the NIC, which refuses a buffer outside that region
// or that domain (efa_rdm_pke.c, verbs_ep.c). cxi ignores descriptors (cxip_iomm.c).
bool may_post(fid_ep* endpoint, const void* data, std::size_t size, void* descriptor) {
  if (plays("cxi")) return true;
  const auto* region = static_cast<const RegionState*>(descriptor);
  if (region == nullptr || region->domain != state_of<EndpointState>(endpoint->fid).domain)
    return false;
  const auto* begin = static_cast<const char*>(region->range.iov_base);
  return data >= begin && static_cast<const char*>(data) + size <= begin + region->range.iov_len;
}

// Adds to a counter of nic_families.py's tree. `direction` is "tx" or "rx". The target of a write
// has no completion to count.
void count_bytes(const std::string& nic, const char* direction, std::uint64_t bytes) {
  if (plays("verbs") || bytes == 0) return;
  const std::string path =
      plays("cxi")
          ? fmt::format("/sys/class/cxi/{}/device/telemetry/hni_sts_{}_ok_octets", nic, direction)
          : fmt::format("/sys/class/infiniband/{}/ports/1/hw_counters/{}_bytes",
                        nic.substr(0, nic.rfind('-')), direction);
  psbench::transport::add_to_counter(
      psbench::transport::FileDescriptor(::open(path.c_str(), O_RDWR | O_CLOEXEC)), bytes);
}

ssize_t count_post(fid_ep* endpoint, ssize_t status, std::size_t bytes_sent) {
  DomainState& domain = *state_of<EndpointState>(endpoint->fid).domain;
  domain.use();
  if (status == 0) count_bytes(domain.nic, "tx", bytes_sent);
  return status;
}

// The hook for the member of a table that posts a transfer.
template <class Table, auto Member, bool Sends>
constexpr auto kChecking =
    [](fid_ep* endpoint, auto data, std::size_t size, void* descriptor, auto... rest) -> ssize_t {
  if (!may_post(endpoint, data, size, descriptor)) return -FI_EINVAL;
  return count_post(endpoint, (Hooked<Table>::real.*Member)(endpoint, data, size, nullptr, rest...),
                    Sends ? size : 0);
};

ssize_t check_write(fid_ep* endpoint, const fi_msg_rma* write, std::uint64_t flags) {
  const iovec& local = *write->msg_iov;
  if (!may_post(endpoint, local.iov_base, local.iov_len, *write->desc)) return -FI_EINVAL;
  fi_msg_rma carried = *write;
  carried.desc = nullptr;
  return count_post(endpoint, Hooked<fi_ops_rma>::real.writemsg(endpoint, &carried, flags),
                    local.iov_len);
}

// The device is a p4d's, which can read but not write. Below API 1.18 it does neither, unless the
// variable says so (efa_rdm_util.c).
bool efa_reads() {
  return variable("FI_EFA_USE_DEVICE_RDMA", library.api >= FI_VERSION(1, 18) ? "1" : "0") == "1";
}

// FI_OPT_EFA_EMULATED_READ and _WRITE date from 1.18 (fi_ext.h, efa_rdm_ep_fiops.c).
int get_option(fid* /*endpoint*/, int /*level*/, int option, void* value, std::size_t* size) {
  constexpr int kEmulatedRead = -251265023;
  constexpr int kEmulatedWrite = -251265022;
  if (!plays("efa") || library_version() < FI_VERSION(1, 18) || *size != sizeof(bool) ||
      (option != kEmulatedRead && option != kEmulatedWrite))
    return -FI_ENOPROTOOPT;
  *static_cast<bool*>(value) = option == kEmulatedWrite || !efa_reads();
  return 0;
}

// cxi refuses to close an endpoint to which regions are bound (cxip_ep.c).
int close_endpoint(fid* endpoint) {
  if (state_of<EndpointState>(*endpoint).bound_regions > 0) return -FI_EBUSY;
  return close_with_state<EndpointState>(endpoint);
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** made, void* /*context*/) {
  const Info carried(fi_dupinfo(library.carrier.get()));
  carried->tx_attr->size = info->tx_attr->size;
  carried->rx_attr->size = info->rx_attr->size;
  carried->tx_attr->op_flags = info->tx_attr->op_flags;
  if (const int status = Hooked<fi_ops_domain>::real.endpoint(domain, carried.get(), made, nullptr))
    return status;
  fid_ep& endpoint = **made;
  endpoint.fid.context = new EndpointState{&state_of<DomainState>(domain->fid)};
  Hooked<fi_ops, EndpointState>::install(endpoint.fid.ops,
                                         [](fi_ops& table) { table.close = close_endpoint; });
  Hooked<fi_ops_ep>::install(endpoint.ops, [](fi_ops_ep& table) { table.getopt = get_option; });
  Hooked<fi_ops_msg>::install(endpoint.msg, [](fi_ops_msg& table) {
    table.send = kChecking<fi_ops_msg, &fi_ops_msg::send, true>;
    table.recv = kChecking<fi_ops_msg, &fi_ops_msg::recv, false>;
  });
  Hooked<fi_ops_tagged>::install(endpoint.tagged, [](fi_ops_tagged& table) {
    table.send = kChecking<fi_ops_tagged, &fi_ops_tagged::send, true>;
    table.recv = kChecking<fi_ops_tagged, &fi_ops_tagged::recv, false>;
  });
  if ((info->caps & FI_RMA) == 0) return 0;
  Hooked<fi_ops_rma>::install(endpoint.rma, [](fi_ops_rma& table) {
    table.writedata = kChecking<fi_ops_rma, &fi_ops_rma::writedata, true>;
    table.writemsg = check_write;
  });
  return 0;
}

// Completions

// On cxi, a write with data takes a slot of the control event queue until the target polls. The
// queue has a slot for each member of the universe, in pages of 64, and a drop is fatal
// (cxip_ctrl.c). The carrier lands nothing until the target polls, so a target that is slow to
// poll is played by hiding these completions for a while.
ssize_t read_writes_late(QueueState& queue, fi_cq_data_entry* entries, std::size_t count,
                         std::size_t room) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < count; ++i) {
    if ((entries[i].flags & FI_REMOTE_WRITE) == 0) {
      entries[kept++] = entries[i];
      continue;
    }
    if (queue.unread_writes.empty()) queue.read_from = Clock::now() + std::chrono::milliseconds(10);
    queue.unread_writes.push_back(entries[i]);
  }
  if (queue.unread_writes.size() > (library.universe + 63) / 64 * 64) {
    fmt::print(stderr, "cxi: the control event queue has overflowed\n");
    std::abort();
  }
  for (; kept < room && !queue.unread_writes.empty() && Clock::now() >= queue.read_from;
       queue.unread_writes.pop_front())
    entries[kept++] = queue.unread_writes.front();
  return kept > 0 ? static_cast<ssize_t>(kept) : -FI_EAGAIN;
}

ssize_t read_queue(fid_cq* handle, void* entries, std::size_t room) {
  auto& queue = state_of<QueueState>(handle->fid);
  queue.domain->use();
  const ssize_t count = Hooked<fi_ops_cq>::real.read(handle, entries, room);
  for (ssize_t i = 0; i < count; ++i) {
    const fi_cq_data_entry& entry = static_cast<fi_cq_data_entry*>(entries)[i];
    if ((entry.flags & FI_RECV) != 0) count_bytes(queue.domain->nic, "rx", entry.len);
  }
  // Only fi_cq_sread() drains EFA's descriptor and re-arms it (efa_rdm_cq.c).
  if (count > 0 && queue.wait_fd >= 0 && !std::exchange(queue.signalled, true))
    ::eventfd_write(queue.wait_fd, 1);
  if (!plays("cxi") || (count < 0 && count != -FI_EAGAIN)) return count;
  return read_writes_late(queue, static_cast<fi_cq_data_entry*>(entries),
                          std::max<ssize_t>(count, 0), room);
}

// EFA's fi_trywait() looks only at the software queue (efa_fabric.c).
int try_wait(fid_fabric* fabric, fid** queues, int count) {
  if (!plays("efa")) return Hooked<fi_ops_fabric>::real.trywait(fabric, queues, count);
  if (state_of<QueueState>(**queues).signalled) record("wait stale");
  return 0;
}

int control_queue(fid* queue, int command, void* argument) {
  const int wait_fd = state_of<QueueState>(*queue).wait_fd;
  if (command != FI_GETWAIT || wait_fd < 0)
    return Hooked<fi_ops, QueueState>::real.control(queue, command, argument);
  *static_cast<int*>(argument) = wait_fd;
  return 0;
}

int close_queue(fid* queue) {
  if (const int wait_fd = state_of<QueueState>(*queue).wait_fd; wait_fd >= 0) ::close(wait_fd);
  return close_with_state<QueueState>(queue);
}

int open_queue(fid_domain* domain, fi_cq_attr* wanted, fid_cq** made, void* /*context*/) {
  // Before 2.5, EFA has no wait object (efa_rdm_cq.c).
  const bool waits_on_efa = plays("efa") && wanted->wait_obj != FI_WAIT_NONE;
  if (waits_on_efa && library_version() < FI_VERSION(2, 5)) return -FI_ENOSYS;
  if (const int status = Hooked<fi_ops_domain>::real.cq_open(domain, wanted, made, nullptr))
    return status;
  (*made)->fid.context = new QueueState{&state_of<DomainState>(domain->fid),
                                        waits_on_efa ? ::eventfd(0, EFD_CLOEXEC) : -1};
  Hooked<fi_ops_cq>::install((*made)->ops, [](fi_ops_cq& table) { table.read = read_queue; });
  Hooked<fi_ops, QueueState>::install((*made)->fid.ops, [](fi_ops& table) {
    table.close = close_queue;
    table.control = control_queue;
  });
  return 0;
}

// Domains

// EFA and verbs lock the domain in every poll and post (efa_rdm_cq.c, verbs_cq.c), so the threads
// that did either are recorded.
int close_domain(fid* handle) {
  const auto& domain = state_of<DomainState>(*handle);
  if (!domain.threads.empty()) record(fmt::format("threads {}", domain.threads.size()));
  const std::scoped_lock lock(library.mutex);
  --library.domains_on[domain.nic];
  return close_with_state<DomainState>(handle);
}

// A domain needs a CXI service, which the workload manager names in three variables (cxip_nic.c).
// It also takes one of the NIC's 255 resource groups (cxip_dom.c, and the driver's cass_rgid.c).
int cxi_refusal(const std::string& nic) {
  for (const char* name : {"SLINGSHOT_VNIS", "SLINGSHOT_DEVICES", "SLINGSHOT_SVC_IDS"}) {
    if (variable(name).empty()) return -FI_ENOSYS;
  }
  const std::uint64_t groups = std::stoul(variable("PSBENCH_CXI_DOMAINS", "255"));
  return library.domains_on[nic] < groups ? 0 : -FI_EINVAL;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** made, void* /*context*/) {
  const std::scoped_lock lock(library.mutex);
  const std::string nic = info->domain_attr->name;
  if (const int status = plays("cxi") ? cxi_refusal(nic) : 0) return status;
  if (const int status =
          Hooked<fi_ops_fabric>::real.domain(fabric, library.carrier.get(), made, nullptr))
    return status;
  ++library.domains_on[nic];
  (*made)->fid.context = new DomainState{nic};
  Hooked<fi_ops, DomainState>::install((*made)->fid.ops,
                                       [](fi_ops& table) { table.close = close_domain; });
  Hooked<fi_ops_mr>::install((*made)->mr,
                             [](fi_ops_mr& table) { table.regattr = register_region; });
  Hooked<fi_ops_domain>::install((*made)->ops, [](fi_ops_domain& table) {
    table.endpoint = open_endpoint;
    table.cq_open = open_queue;
  });
  return 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" int __wrap_fi_fabric(fi_fabric_attr* wanted, fid_fabric** made, void* context) {
  if (wanted->prov_version != kEmulated) return __real_fi_fabric(wanted, made, context);
  if (const int status = __real_fi_fabric(library.carrier->fabric_attr, made, context))
    return status;
  Hooked<fi_ops_fabric>::install((*made)->ops, [](fi_ops_fabric& table) {
    table.domain = open_domain;
    table.trywait = try_wait;
  });
  return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

}  // namespace personality
