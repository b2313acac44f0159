// Divides a model's tensors among the servers, and fuses them into buckets.
#pragma once

#include <cstdint>
#include <vector>

#include "psbench/bench/spec/models/model.h"

namespace psbench::bench {

enum class PlacementPolicy : std::uint8_t {
  Single,       ///< All on the first server.
  RoundRobin,   ///< Tensors go to the servers in turn.
  Balanced,     ///< Each tensor, in the model's order, goes to the least loaded server.
  Partitioned,  ///< Large ones are split first. No server has 1% more than the mean.
};

/// The tensors and pieces of each server, in the model's order. Servers that get none are left
/// out; they are always the last.
std::vector<Sizes> place(const Sizes& model, std::uint32_t servers, PlacementPolicy policy);
/// Places sparse tensors, which `partitioned` splits evenly by rows. The other policies assign them
/// after the dense tensors that the servers hold, so any server may get none.
std::vector<std::vector<SparseTensor>> place(const std::vector<SparseTensor>& tensors,
                                             const Sizes& dense, std::uint32_t servers,
                                             PlacementPolicy policy);

/// Where each bucket ends, when neighbours are joined for as long as they fit in `limit`.
std::vector<std::uint64_t> fuse(const Sizes& tensors, std::uint64_t limit);

}  // namespace psbench::bench
