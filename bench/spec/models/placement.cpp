#include "psbench/bench/spec/models/placement.h"

#include <algorithm>
#include <queue>

namespace psbench::bench {
namespace {

// Splits tensors above 1% of a server's share, so that no server ends up 1% above its share.
Sizes split_large(const Sizes& model, std::uint32_t servers) {
  const std::uint64_t largest_whole = std::max<std::uint64_t>(sum_of(model) / servers / 100, 1);
  Sizes pieces;
  for (const std::uint64_t size : model) {
    const std::uint64_t parts = std::min<std::uint64_t>(servers, (size - 1) / largest_whole + 1);
    for (std::uint64_t part = 0; part < parts; ++part)
      pieces.push_back(size / parts + (part < size % parts ? 1 : 0));
  }
  return pieces;
}

std::vector<std::uint32_t> to_least_loaded(const Sizes& pieces, std::uint32_t servers,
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

std::vector<std::uint32_t> owners_of(const Sizes& pieces, std::uint32_t servers,
                                     PlacementPolicy policy) {
  std::vector<std::uint32_t> owners(pieces.size());
  if (policy == PlacementPolicy::RoundRobin) {
    for (std::size_t i = 0; i < owners.size(); ++i) owners[i] = i % servers;
  } else if (policy != PlacementPolicy::Single) {
    owners = to_least_loaded(pieces, servers, policy == PlacementPolicy::Partitioned);
  }
  return owners;
}

}  // namespace

std::vector<std::vector<SparseTensor>> place(const std::vector<SparseTensor>& tensors,
                                             const Sizes& dense, std::uint32_t servers,
                                             PlacementPolicy policy) {
  const std::vector<std::uint32_t> owners =
      owners_of(Model{.dense = dense, .sparse = tensors}.as_dense(), servers, policy);
  std::vector<std::vector<SparseTensor>> shards(servers);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (policy != PlacementPolicy::Partitioned) {
      shards[owners[dense.size() + i]].push_back(tensors[i]);
      continue;
    }
    const std::uint64_t rows = tensors[i].rows;
    for (std::uint32_t server = 0; server < servers && server < rows; ++server)
      shards[server].emplace_back(tensors[i]).rows =
          rows / servers + (server < rows % servers ? 1 : 0);
  }
  while (!shards.empty() && shards.back().empty()) shards.pop_back();
  return shards;
}

std::vector<Sizes> place(const Sizes& model, std::uint32_t servers, PlacementPolicy policy) {
  const Sizes pieces = policy == PlacementPolicy::Partitioned ? split_large(model, servers) : model;
  const std::vector<std::uint32_t> owners = owners_of(pieces, servers, policy);
  std::vector<Sizes> shards(servers);
  for (std::size_t i = 0; i < pieces.size(); ++i) shards[owners[i]].push_back(pieces[i]);
  std::erase(shards, Sizes{});
  return shards;
}

std::vector<std::uint64_t> fuse(const Sizes& tensors, std::uint64_t limit) {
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
