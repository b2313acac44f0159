#pragma once

#include <exception>

namespace psbench::bench {

struct Interrupted : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};

/// Turns SIGINT, SIGTERM and SIGHUP into a request to stop.
void catch_interrupts();

void throw_if_interrupted();

}  // namespace psbench::bench
