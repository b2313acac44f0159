#include "psbench/bench/launch/rendezvous.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "psbench/base/errors.h"
#include "psbench/base/interrupt.h"
#include "psbench/base/json.h"
#include "psbench/base/text_file.h"
#include "psbench/base/units.h"
#include "psbench/bench/launch/cluster_files/host_names.h"
#include "psbench/bench/launch/keyed_hash.h"
#include "psbench/bench/system/secret.h"
#include "psbench/bench/system/ticker.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench {
namespace {

namespace net = transport::net;
using transport::FileDescriptor;

constexpr std::uint32_t kNoRank = UINT32_MAX;

struct Invitation {
  std::string secret;
  std::string host;  // It has the form of HostIdentity::host.
  std::vector<std::string> addresses;
  std::uint16_t port = 0;
  PSBENCH_FIELDS(secret, host, addresses, port)
};

// Each side sends a different hash of the secret, so that neither can be replayed as the other.
std::string agents_password(const std::string& secret) { return keyed_hash(secret, "agent:"); }

std::string coordinators_password(const std::string& secret, std::uint64_t caller) {
  return keyed_hash(secret, fmt::format("coordinator {}:", caller));
}

// The coordinator answers an agent with its password, the length of its search paths, the paths,
// and a keyed hash of them. Without the secret, nobody can choose what the agent loads.
constexpr std::size_t kLengthDigits = 6;

std::string signature(const std::string& secret, std::uint64_t caller, const std::string& paths) {
  return keyed_hash(secret, fmt::format("search paths {} {}:", caller, paths));
}

std::string answer_for(const RendezvousSettings& settings, std::uint64_t caller) {
  const std::string paths = dump(settings.secret_is_public ? SearchPaths() : settings.search_paths);
  return fmt::format("{}{:0{}}{}{}", coordinators_password(settings.secret, caller), paths.size(),
                     kLengthDigits, paths, signature(settings.secret, caller, paths));
}

std::filesystem::path invitation_in(const RendezvousSettings& settings) {
  return settings.folder / (".psbench-meeting" + (settings.job.empty() ? "" : "-" + settings.job));
}

std::unique_ptr<net::Gate> open_gate(const std::string& host, const RendezvousSettings& settings) {
  const net::Address address = net::Address::resolve(host, settings.port);
  FileDescriptor socket = net::make_socket(address.family());
  net::send_at_once(socket);
  if (host == "::") net::set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0, "IPV6_V6ONLY");
  return std::make_unique<net::Gate>(std::move(socket), address, agents_password(settings.secret));
}

// Resolves `host` to a local address, or to nothing if other hosts could not reach that. The name
// may resolve to loopback here, or to an address that this host lacks, such as a published port's.
std::optional<std::string> own_address_for(const std::string& host, bool all_here) {
  try {
    std::string address = net::Address::resolve(host, 0).host();
    if (all_here && is_loopback(address)) return address;
    for (const Interface& own : HostIdentity::here().interfaces) {
      if (own.address == address && !own.is_loopback()) return address;
    }
  } catch (const transport::Error&) {
    return std::nullopt;  // A pod's name may be published only once it is ready.
  }
  return std::nullopt;
}

std::unique_ptr<net::Gate> open_gate(const RendezvousSettings& settings) {
  if (settings.all_here && !settings.folder.empty()) return open_gate("127.0.0.1", settings);
  if (is_loopback(settings.host)) return open_gate(settings.host, settings);
  if (settings.secret_is_public) {
    if (const auto address = own_address_for(settings.host, settings.all_here))
      return open_gate(*address, settings);
    settings.say(
        "psbench: MASTER_ADDR names none of this host's network addresses, so it listens on all");
  }
  try {
    return open_gate("::", settings);
  } catch (const transport::Error&) {
    return open_gate("0.0.0.0", settings);
  }
}

Invitation read_invitation(const RendezvousSettings& settings) {
  if (settings.folder.empty()) return {settings.secret, "", {settings.host}, settings.port};
  const std::string file = invitation_in(settings);
  // Opening the folder makes NFS forget that the file was missing a moment ago.
  const std::filesystem::directory_iterator refreshed(settings.folder);
  // Refuse another user's file, or anyone who can write to the folder could control this agent.
  if (struct stat found{}; ::stat(file.c_str(), &found) == 0 && found.st_uid != ::geteuid())
    throw LaunchFailure(fmt::format("{} belongs to another user", file));
  auto invitation = parse_json(read_text_file(file, kLaunchersFile)).get<Invitation>();
  const HostIdentity here = HostIdentity::here();
  if (invitation.host == here.host) return {invitation.secret, "", {"127.0.0.1"}, invitation.port};
  // Skip addresses that this host has too, such as Docker's bridge, which is the same everywhere.
  for (const Interface& own : here.interfaces) std::erase(invitation.addresses, own.address);
  return invitation;
}

struct Refused : LaunchFailure {
  using LaunchFailure::LaunchFailure;
};

struct Admission {
  FileDescriptor socket;
  SearchPaths search_paths;
};

// Returns nothing unless the answer proves that the coordinator holds the secret.
std::optional<SearchPaths> receive_answer(const FileDescriptor& socket, const std::string& secret,
                                          std::uint64_t id) {
  // The timeout is long because a busy coordinator answers late, yet counts this connection.
  transport::Waiter waiter(false);
  const Ticker give_up(std::chrono::seconds(30), [&] { waiter.cancel(); });
  const auto receive = [&](std::size_t size) {
    std::string text(size, 0);
    net::receive_all(socket, std::as_writable_bytes(std::span(text)), waiter);
    return text;
  };
  const std::string expected = coordinators_password(secret, id);
  try {
    if (receive(expected.size()) != expected) return std::nullopt;
    const std::string paths = receive(parse_count(receive(kLengthDigits)).value_or(0));
    if (receive(expected.size()) != signature(secret, id, paths)) return std::nullopt;
    return parse_json(paths).get<SearchPaths>();
  } catch (const transport::Error&) {
    return std::nullopt;
  }
}

Admission authenticate(const net::Address& address, const std::string& secret, std::uint64_t id) {
  FileDescriptor socket = net::make_socket(address.family());
  net::send_at_once(socket);
  try {
    transport::Waiter waiter(false);
    const Ticker give_up(std::chrono::seconds(2), [&] { waiter.cancel(); });
    net::knock(socket, address, agents_password(secret), id, waiter);
  } catch (const transport::Cancelled&) {
    throw LaunchFailure(address.text() + " does not answer");
  }
  auto paths = receive_answer(socket, secret, id);
  if (!paths) throw Refused(address.text() + " does not hold the same token");
  return {std::move(socket), std::move(*paths)};
}

Admission try_every_address(const RendezvousSettings& settings, std::uint64_t id) {
  const Invitation invitation = read_invitation(settings);
  for (const std::string& host : invitation.addresses) {
    try {
      return authenticate(net::Address::resolve(host, invitation.port), invitation.secret, id);
    } catch (const std::runtime_error&) {
      if (&host == &invitation.addresses.back()) throw;
    }
  }
  throw LaunchFailure("the coordinator has no address that this host could reach");
}

// Returns false if the agent has disconnected.
bool send_answer(const FileDescriptor& socket, const std::string& answer) {
  transport::Waiter waiter(false);
  const Ticker give_up(std::chrono::seconds(2), [&] { waiter.cancel(); });
  try {
    net::send_all(socket, std::as_bytes(std::span(answer)), waiter);
    return true;
  } catch (const transport::Error&) {
    return false;
  }
}

}  // namespace

void RendezvousSettings::set_place(const std::string& place, const std::string& common_token) {
  if (std::error_code absent; std::filesystem::is_directory(place, absent)) {
    folder = place;
    return;
  }
  const HostAndRest address = split_host(place);
  if (!address.rest || place.find('/') != std::string::npos) {
    throw UsageError(fmt::format(
        "--meet cannot be '{}': use a folder that every host shares, or HOST:PORT", place));
  }
  folder.clear();
  host = parse_host(address.host).name;
  port = parse_port(*address.rest);
  const char* token = std::getenv(kSecretVariable);
  secret = token != nullptr ? token : common_token;
  secret_is_public = token == nullptr;
  if (port == 0) throw UsageError("--meet needs a port that the agents can know, not 0");
  if (secret.size() < kShortestSecret) {
    throw UsageError(
        fmt::format("to meet at {}, set PSBENCH_TOKEN to the same secret of {} characters or more "
                    "everywhere; `openssl rand -hex 16` makes one",
                    place, kShortestSecret));
  }
}

std::string RendezvousSettings::place() const {
  if (!folder.empty()) return std::filesystem::absolute(folder).lexically_normal();
  return fmt::format("{} port {}", host, port);
}

Rendezvous::Rendezvous(RendezvousSettings settings) : settings_(std::move(settings)) {
  if (!settings_.folder.empty()) settings_.secret = random_token();
  try {
    gate_ = open_gate(settings_);
    if (!settings_.folder.empty()) invite();
  } catch (const std::runtime_error& error) {
    throw LaunchFailure(fmt::format("cannot meet the agents at {}: {}; choose another --meet",
                                    settings_.place(), error.what()));
  }
}

Rendezvous::~Rendezvous() {
  std::error_code absent;
  if (!settings_.folder.empty()) std::filesystem::remove(invitation(), absent);
}

std::filesystem::path Rendezvous::invitation() const { return invitation_in(settings_); }

void Rendezvous::invite() {
  const HostIdentity here = HostIdentity::here();
  Invitation contents{settings_.secret, here.host, {}, gate_->address().port()};
  for (const bool for_data : {false, true}) {
    for (const Interface& each : here.interfaces) {
      if (!each.is_loopback() && each.matches(settings_.data_interface) == for_data)
        contents.addresses.push_back(each.address);
    }
  }
  const std::string text = dump(contents);
  std::string draft = invitation().string() + ".XXXXXX";
  const FileDescriptor file(transport::check_errno(::mkostemp(draft.data(), O_CLOEXEC), "writing"));
  transport::check_errno(::write(file.get(), text.data(), text.size()), "writing");
  std::filesystem::rename(draft, invitation());
}

std::vector<ConnectedAgent> Rendezvous::wait_for(std::size_t count,
                                                 const std::function<void()>& while_waiting) {
  constexpr std::chrono::seconds kLookInterval{2};
  std::vector<ConnectedAgent> callers;
  const Clock::time_point start = Clock::now();
  Clock::time_point looked = start;
  while (callers.size() < count && seconds_since(start) < settings_.seconds) {
    throw_if_interrupted();
    if (auto admitted = gate_->claim_any(protocol::kHeartbeatInterval)) {
      auto& [id, socket] = *admitted;
      if (!send_answer(socket, answer_for(settings_, id))) continue;
      const auto rank = static_cast<std::uint32_t>(id);
      // An agent that was restarted while it waited connects again, so drop its old connection.
      std::erase_if(callers,
                    [](const ConnectedAgent& earlier) { return earlier.channel->peer_has_gone(); });
      if (rank != kNoRank)
        std::erase_if(callers, [&](const ConnectedAgent& c) { return c.rank == rank; });
      callers.push_back({rank == kNoRank ? std::nullopt : std::optional(rank),
                         canonical_address(net::Address::of_peer(socket).host()).value_or(""),
                         canonical_address(net::Address::of_socket(socket).host()).value_or(""),
                         std::make_unique<Channel>(std::move(socket))});
    } else if (Clock::now() - looked > kLookInterval) {
      if (while_waiting) while_waiting();
      looked = Clock::now();
      settings_.say(fmt::format("waiting for the agents: {} of {}", callers.size(), count));
    }
  }
  std::sort(callers.begin(), callers.end(), [](const ConnectedAgent& a, const ConnectedAgent& b) {
    return std::tuple(a.rank, a.address.size(), a.address) <
           std::tuple(b.rank, b.address.size(), b.address);
  });
  return callers;
}

std::unique_ptr<Channel> connect_to_coordinator(const RendezvousSettings& settings,
                                                std::optional<std::uint32_t> rank) {
  const std::uint64_t id = random_word() << 32 | rank.value_or(kNoRank);
  // In a folder, refusals are not limited: the invitation may be stale, and about to be replaced.
  int refusals_left = settings.folder.empty() ? 3 : INT32_MAX;
  std::string last_error;
  for (const auto start = Clock::now(); seconds_since(start) < settings.seconds;) {
    try {
      Admission admission = try_every_address(settings, id);
      if (!settings.secret_is_public) adopt_search_paths(admission.search_paths);
      return std::make_unique<Channel>(std::move(admission.socket));
    } catch (const std::exception& error) {
      last_error = error.what();
      if (dynamic_cast<const Refused*>(&error) != nullptr && --refusals_left == 0) break;
    }
    std::this_thread::sleep_for(protocol::kHeartbeatInterval);
  }
  if (refusals_left == 0 && settings.secret_is_public) {
    throw LaunchFailure(fmt::format(
        "the coordinator at {} runs another job or another command line; give every rank the same "
        "command line, and each job its own MASTER_PORT",
        settings.place()));
  }
  throw LaunchFailure(fmt::format("cannot meet the coordinator at {}: {}; check --meet",
                                  settings.place(), last_error));
}

}  // namespace psbench::bench
