# Which transport is fastest here, for each strategy and size?
min-time: 0.2s
defaults:
  transport: all
groups:
  strategies:
    strategy: [push, pull, both]
  sizes:
    data-mb: [4KiB, 64KiB, 1, 16, 128, 1024]
