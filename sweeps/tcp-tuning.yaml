# What do TCP's options buy on this machine?
defaults:
  transport: tcp
groups:
  send:
    set:
      tcp.send: [copy, splice, zerocopy]
  buffers:
    set:
      tcp.rcvbuf: 256KiB..4MiB
  staging:
    set:
      tcp.staging: 64KiB..1MiB
