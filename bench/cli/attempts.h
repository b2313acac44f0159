#pragma once

#include <exception>

namespace psbench::bench {

/// Tries each of several outputs, even if an earlier one has failed.
class Attempts {
 public:
  template <class Output>
  void operator()(const Output& output) {
    try {
      output();
    } catch (const std::exception&) {
      if (!first_failure_) first_failure_ = std::current_exception();
    }
  }

  void rethrow_first_failure() const {
    if (first_failure_) std::rethrow_exception(first_failure_);
  }

 private:
  std::exception_ptr first_failure_;
};

}  // namespace psbench::bench
