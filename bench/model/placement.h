// From a model to what each server holds, and how it travels.
#pragma once

#include <cstdint>
#include <vector>

#include "psbench/bench/model/model.h"

namespace psbench::bench {

enum class PlacementPolicy : std::uint8_t {
  Single,       ///< All on the first server.
  RoundRobin,   ///< Tensors are dealt in turn.
  Balanced,     ///< Each, in the model's order, goes to the server that has least.
  Partitioned,  ///< Large ones are split first. No server has 1% more than the mean.
};

/// The tensors and pieces of each server, in the model's order. Servers that get none are left
/// out; they are always the last.
std::vector<Model> place(const Model& model, std::uint32_t servers, PlacementPolicy policy);

/// Where each batch ends, when neighbours are joined for as long as they fit in `limit` elements.
std::vector<std::uint64_t> fuse(const Model& tensors, std::uint64_t limit);

}  // namespace psbench::bench
