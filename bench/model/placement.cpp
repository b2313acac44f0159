#include "psbench/bench/model/placement.h"

#include <algorithm>
#include <queue>

namespace psbench::bench {
namespace {

// With no loose piece above 1% of a server's share, none can end up 1% above it.
Model split_large(const Model& model, std::uint32_t servers) {
  const std::uint64_t largest_whole =
      std::max<std::uint64_t>(total_elements(model) / servers / 100, 1);
  Model pieces;
  for (const std::uint64_t size : model) {
    const std::uint64_t parts = std::min<std::uint64_t>(servers, (size - 1) / largest_whole + 1);
    for (std::uint64_t part = 0; part < parts; ++part)
      pieces.push_back(size / parts + (part < size % parts ? 1 : 0));
  }
  return pieces;
}

std::vector<std::uint32_t> to_least_loaded(const Model& pieces, std::uint32_t servers,
                                           bool largest_first) {
  std::vector<std::size_t> order(pieces.size());
  std::iota(order.begin(), order.end(), 0);
  if (largest_first) {
    std::sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
      return std::pair(pieces[b], a) < std::pair(pieces[a], b);
    });
  }
  using Load = std::pair<std::uint64_t, std::uint32_t>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (std::uint32_t server = 0; server < servers; ++server) loads.emplace(0, server);
  std::vector<std::uint32_t> owners(pieces.size());
  for (const std::size_t piece : order) {
    const auto [load, server] = loads.top();
    loads.pop();
    loads.emplace(load + pieces[piece], owners[piece] = server);
  }
  return owners;
}

}  // namespace

std::vector<Model> place(const Model& model, std::uint32_t servers, PlacementPolicy policy) {
  const bool partitioned = policy == PlacementPolicy::Partitioned;
  const Model pieces = partitioned ? split_large(model, servers) : model;
  std::vector<std::uint32_t> owners(pieces.size());
  if (policy == PlacementPolicy::RoundRobin) {
    for (std::size_t i = 0; i < owners.size(); ++i) owners[i] = i % servers;
  } else if (policy != PlacementPolicy::Single) {
    owners = to_least_loaded(pieces, servers, partitioned);
  }
  std::vector<Model> shards(servers);
  for (std::size_t i = 0; i < pieces.size(); ++i) shards[owners[i]].push_back(pieces[i]);
  std::erase(shards, Model{});
  return shards;
}

std::vector<std::uint64_t> fuse(const Model& tensors, std::uint64_t limit) {
  std::vector<std::uint64_t> ends;
  std::uint64_t begin = 0;
  for (const std::uint64_t size : tensors) {
    const std::uint64_t end = ends.empty() ? 0 : ends.back();
    if (!ends.empty() && end + size - begin <= limit) {
      ends.back() += size;
    } else {
      begin = end;
      ends.push_back(end + size);
    }
  }
  return ends;
}

}  // namespace psbench::bench
