# How do servers, workers and the chunk size interact?
min-time: 0.2s
defaults:
  transport: [tcp, shm]
groups:
  servers-and-chunks:
    ps: 1..8
    chunk: [16KiB, 128KiB, 1MiB, 4MiB]
  workers:
    workers: 1..8
    data-mb: 32
