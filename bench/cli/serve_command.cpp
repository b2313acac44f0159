#include <fmt/format.h>

#include <cstdlib>
#include <iostream>

#include "psbench/base/dates.h"
#include "psbench/base/errors.h"
#include "psbench/base/interrupt.h"
#include "psbench/base/output_file.h"
#include "psbench/bench/cli/command.h"
#include "psbench/bench/control/agent.h"
#include "psbench/bench/launch/keyed_hash.h"
#include "psbench/bench/launch/serve/server.h"
#include "psbench/bench/machine/host.h"
#include "psbench/bench/machine/limits.h"
#include "psbench/bench/machine/network.h"
#include "psbench/bench/system/secret.h"

namespace psbench::bench {
namespace {

// The default run needs one port, and this many cover an incast or a collective beside a probe.
constexpr std::uint32_t kSuggestedPorts = 16;

std::vector<std::string> addresses_for_clients(const std::string& listened_at) {
  if (!listened_at.empty() && listened_at != "::" && listened_at != "0.0.0.0") return {listened_at};
  std::vector<std::string> addresses;
  for (const Interface& own : HostIdentity::here().interfaces) {
    const bool is_ipv6 = own.address.find(':') != std::string::npos;
    if (!own.is_loopback() && !(is_ipv6 && listened_at == "0.0.0.0"))
      addresses.push_back(own.address);
  }
  return addresses.empty() ? std::vector<std::string>{"127.0.0.1"} : addresses;
}

std::string greeting(const serving::ServerSettings& settings, std::uint16_t port, bool own_secret) {
  const std::vector<std::string> addresses = addresses_for_clients(settings.listen.host);
  std::string text =
      fmt::format("psbench {} is serving. On the other host, {}run {}:\n\n", psbench_version(),
                  own_secret ? "" : "set the same PSBENCH_TOKEN and ",
                  addresses.size() > 1 ? "the line for the network that you want to test" : "this");
  for (const std::string& address : addresses) {
    const std::string place = serving::HostAndPort{address, port}.text();
    // The shell would take an IPv6 address's brackets for a pattern.
    text += fmt::format("  {0}psbench --connect {1}{2}{1}\n",
                        own_secret ? fmt::format("{}={} ", kSecretVariable, settings.secret) : "",
                        place.starts_with('[') ? "'" : "", place);
  }
  if (settings.starting_port == 0) {
    return text + fmt::format(
                      "\nControl uses TCP port {}, and data any free ports. For a firewall, fix "
                      "them with --starting-port.\n",
                      port);
  }
  return text +
         fmt::format(
             "\nA firewall must let in TCP port {} for control, and {}-{} for data: one "
             "port for each server or rank.\n",
             port, settings.starting_port,
             std::min<std::uint32_t>(settings.starting_port + kSuggestedPorts - 1, UINT16_MAX));
}

int serve_clients(const Arguments& arguments) {
  const std::optional<std::string> users_secret = serving::secret_from_environment();
  ::unsetenv(kSecretVariable);  // The agents and their tasks have no use for it.
  serving::ServerSettings settings{
      .listen = serving::HostAndPort::parse(arguments.text("listen").value_or(""), "listen"),
      .secret = users_secret.value_or(random_token()),
      .log = [](const std::string& line) {
        std::cerr << fmt::format("{} {}\n", format_date(std::time(nullptr)), line);
      }};
  const std::uint16_t control = settings.listen.port;
  const std::uint64_t next_port = control == 0 || control == UINT16_MAX ? 0 : control + 1;
  settings.starting_port = arguments.count("starting-port", next_port, 0, UINT16_MAX);
  if (settings.starting_port != 0 && settings.starting_port == control)
    throw UsageError("--starting-port is the port of --listen; data needs other ports");
  raise_soft_limits();
  catch_interrupts();
  serving::Server server(settings);
  print(greeting(settings, server.port(), !users_secret));
  server.run();
  return kExitOk;
}

}  // namespace

Command serve_command() {
  return {"serve",
          "Wait for runs from other hosts, which use --connect",
          {{"listen", "HOST:PORT",
            fmt::format("Where to listen; either part may be left out (all addresses, port {})",
                        serving::kDefaultPort)},
           {"starting-port", "PORT",
            "The first of the ports for data, or 0 for any free ones (the one after --listen's)"}},
          serve_clients};
}

// The server starts this hidden command for each client, with the client's socket as its input.
Command guest_agent_command() {
  return {.name = "guest-agent", .run = [](const Arguments&) {
            constexpr double kSecondsToGreet = 10;
            run_agent(*channel_to_parent(), kSecondsToGreet, Trust::Guest);
            return kExitOk;
          }};
}

}  // namespace psbench::bench
