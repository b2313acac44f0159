// Prints the layout of every type that a module shares with the program.
#include <psbench/transport/host_memory.h>
#include <psbench/transport/net/dialer.h>
#include <psbench/transport/transport.h>

#include <cstddef>
#include <cstdio>

#define TYPE(T) std::printf(#T " size %zu, alignment %zu\n", sizeof(T), alignof(T));
#define FIELD(T, f) std::printf(#T "::" #f " at %zu, size %zu\n", offsetof(T, f), sizeof(T::f));
// The binding fails to compile if a field is added, even in padding.
#define STRUCT(T, ...) TYPE(T) (void)[](T& all) { [[maybe_unused]] auto& [__VA_ARGS__] = all; };

int main() {
  using namespace psbench::transport;
  STRUCT(Description, name, summary, options, auto_chunk, memory, one_host_only, auto_streams)
  FIELD(Description, name)
  FIELD(Description, summary)
  FIELD(Description, options)
  FIELD(Description, auto_chunk)
  FIELD(Description, memory)
  FIELD(Description, one_host_only)
  FIELD(Description, auto_streams)
  STRUCT(Probe, facts, devices)
  FIELD(Probe, facts)
  FIELD(Probe, devices)
  STRUCT(Device, name, pci_address)
  FIELD(Device, name)
  FIELD(Device, pci_address)
  STRUCT(Settings, options, token, host, interface, interface_chosen, one_host, port, device, gpu, may_spin)
  FIELD(Settings, options)
  FIELD(Settings, token)
  FIELD(Settings, host)
  FIELD(Settings, interface)
  FIELD(Settings, interface_chosen)
  FIELD(Settings, one_host)
  FIELD(Settings, port)
  FIELD(Settings, device)
  FIELD(Settings, gpu)
  FIELD(Settings, may_spin)
  STRUCT(LinkSpec, id, listens, outbox, inbox, incoming_extent, max_payload, waiter)
  FIELD(LinkSpec, id)
  FIELD(LinkSpec, listens)
  FIELD(LinkSpec, outbox)
  FIELD(LinkSpec, inbox)
  FIELD(LinkSpec, incoming_extent)
  FIELD(LinkSpec, max_payload)
  FIELD(LinkSpec, waiter)
  STRUCT(OptionSpec, key, kind, fallback, help, choices, min, max)
  FIELD(OptionSpec, key)
  FIELD(OptionSpec, kind)
  FIELD(OptionSpec, fallback)
  FIELD(OptionSpec, help)
  FIELD(OptionSpec, choices)
  FIELD(OptionSpec, min)
  FIELD(OptionSpec, max)
  STRUCT(Message, tag, offset, size)
  FIELD(Message, tag)
  FIELD(Message, offset)
  FIELD(Message, size)
  STRUCT(Window, region, offset, size)
  FIELD(Window, region)
  FIELD(Window, offset)
  FIELD(Window, size)
  STRUCT(RegionUse, outbox, inbox)
  FIELD(RegionUse, outbox)
  FIELD(RegionUse, inbox)
  TYPE(Waiter)
  TYPE(Options)
  TYPE(Mapping)
  TYPE(net::Gate)
  TYPE(net::Dialer)
}
