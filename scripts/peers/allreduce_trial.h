// Times another library's all-reduce as psbench times its own: into a second vector, and checked.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <iostream>
#include <span>
#include <stdexcept>

#include "bare.h"

// Rank r gives r + 1 times this. The period is prime, so that a misplaced segment shows.
inline int pattern(std::size_t index) { return 1 + static_cast<int>(index % 65521); }

// Rank 0 of the two prints MB/s, as size over time. reduce(mine, sum) is one operation.
template <class Reduce, class Barrier>
void time_allreduce(int rank, std::size_t bytes, int operations, Reduce reduce, Barrier barrier) {
  const auto mine = huge_vector<int>(bytes / sizeof(int));
  const auto sum = huge_vector<int>(mine.size());
  for (std::size_t i = 0; i < mine.size(); ++i) mine[i] = (rank + 1) * pattern(i);
  for (int done = 0; done <= std::min(operations / 10, 50); ++done) reduce(mine, sum);
  std::fill(sum.begin(), sum.end(), 0);  // The check must not pass on the warm-up's result.

  barrier();
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0; done < operations; ++done) reduce(mine, sum);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  barrier();

  for (std::size_t i = 0; i < sum.size(); ++i) {
    if (sum[i] != 3 * pattern(i)) throw std::runtime_error("the sum is wrong");
  }
  if (rank == 0) std::cout << operations * static_cast<double>(bytes) / 1e6 / took.count() << "\n";
}
