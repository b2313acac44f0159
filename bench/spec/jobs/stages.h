#pragma once

#include <fmt/format.h>

#include <span>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/workload.h"
#include "psbench/bench/spec/jobs/generators.h"

namespace psbench::bench {

/// Returns the layers of one stage of the pipeline. Throws UsageError if some stage has none.
inline std::span<const TransformerBlock> layers_of_stage(const GeneratedJob& job,
                                                         std::uint32_t stage) {
  const std::size_t layers = job.model.layers.size();
  if (job.degrees.pipeline > layers) {
    throw UsageError(fmt::format("the model's {} layers are too few for {} stages; lower pp",
                                 layers, job.degrees.pipeline));
  }
  return std::span(job.model.layers)
      .subspan(start_of_part(layers, job.degrees.pipeline, stage),
               size_of_part(layers, job.degrees.pipeline, stage));
}

}  // namespace psbench::bench
