"""Writes hwloc's XML for made-up machines with two sockets of 16 cores."""


def sets(cpus, nodes):
    return (
        f'cpuset="{cpus:#010x}" complete_cpuset="{cpus:#010x}" '
        f'nodeset="{nodes:#010x}" complete_nodeset="{nodes:#010x}"'
    )


def bridge(address, first, last, inside):
    return (
        f'<object type="Bridge" bridge_type="1-1" depth="1" pci_busid="0000:{address}" '
        f'bridge_pci="0000:[{first:02x}-{last:02x}]" '
        f'pci_type="0604 [1000:c010] [0000:0000] 00">\n{inside}</object>\n'
    )


def card(bus, name, subnet):
    if name.startswith("cuda"):
        kind, device = "0302 [10de:2330]", f'<object type="OSDev" name="{name}" osdev_type="5"/>'
    else:
        kind = "0207 [15b3:1021]"
        device = (
            f'<object type="OSDev" name="{name}" osdev_type="3">\n'
            '<info name="Port1State" value="4"/>\n'
            f'<info name="Port1GID0" value="fe80:0000:0000:{subnet:04x}:0:0:0:{bus:x}"/>\n</object>'
        )
    return (
        f'<object type="PCIDev" pci_busid="0000:{bus:02x}:00.0" pci_type="{kind} [0000:0000] 00" '
        f'pci_link_speed="50.0">\n{device}\n</object>\n'
    )


def switch(number, names, storage):
    """Behind a host bridge of its own."""
    root = 16 * (number + 1)
    last = root + 2 + len(names)
    ports = "".join(
        bridge(f"{root + 2:02x}:{i:02x}.0", bus, bus, card(bus, name, name in storage))
        for i, (bus, name) in enumerate(enumerate(names, root + 3))
    )
    upstream = bridge(f"{root + 1:02x}:00.0", root + 2, last, ports)
    return (
        f'<object type="Bridge" bridge_type="0-1" depth="0" '
        f'bridge_pci="0000:[{root:02x}-{last:02x}]">\n'
        f'{bridge(f"{root:02x}:01.0", root + 1, last, upstream)}</object>\n'
    )


def machine(switches, allowed=0xFFFFFFFF, storage=()):
    """Each switch is a list of names. The first half are on the first socket. NICs in `storage`
    are on a second fabric."""
    text = ""
    for socket in 0, 1:
        own = sets(0xFFFF << 16 * socket, 1 << socket)
        text += f'<object type="Package" os_index="{socket}" {own}>\n'
        text += f'<object type="NUMANode" os_index="{socket}" {own}/>\n'
        for cpu in range(16 * socket, 16 * socket + 16):
            one = f'os_index="{cpu}" {sets(1 << cpu, 1 << socket)}'
            text += f'<object type="Core" {one}>\n<object type="PU" {one}/>\n</object>\n'
        for number, names in enumerate(switches):
            if 2 * number // len(switches) == socket:
                text += switch(number, names, storage)
        text += "</object>\n"
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'
        f'<topology version="2.0">\n<object type="Machine" os_index="0" {sets(0xFFFFFFFF, 3)} '
        f'allowed_cpuset="{allowed:#010x}" allowed_nodeset="0x00000003">\n'
        f"{text}</object>\n</topology>\n"
    )
