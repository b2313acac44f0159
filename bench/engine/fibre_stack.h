// A fibre's stack, and what the sanitizers must be told when a thread moves onto it.
#pragma once

#include <boost/context/protected_fixedsize_stack.hpp>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace psbench::bench {

/// A stack outlives its fibres, so that none of its pages is mapped or unmapped in a timed part.
class FibreStack {
 public:
  /// Lends the stack to a boost::context::fiber.
  struct Loan {
    boost::context::stack_context stack;

    [[nodiscard]] boost::context::stack_context allocate() const { return stack; }
    void deallocate(boost::context::stack_context& /*returned*/) const {}
  };

  FibreStack() = default;
  FibreStack(const FibreStack&) = delete;
  FibreStack& operator=(const FibreStack&) = delete;

  ~FibreStack() {
    forget_frames();
    allocator_.deallocate(stack_);
#ifdef __SANITIZE_THREAD__
    __tsan_destroy_fiber(tsan_fibre_);
#endif
  }

  [[nodiscard]] Loan lend() const {
    forget_frames();
    return {stack_};
  }

  /// Calls a function that switches to this stack and back.
  template <class Switch>
  void visit(Switch switch_there) const {
#if defined(__SANITIZE_THREAD__)
    void* thread = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(tsan_fibre_, 0);
    switch_there();
    __tsan_switch_to_fiber(thread, 0);
#elif defined(__SANITIZE_ADDRESS__)
    void* frames = nullptr;
    const void* own_bottom = nullptr;
    std::size_t own_size = 0;
    __sanitizer_start_switch_fiber(&frames, bottom(), stack_.size);
    __sanitizer_finish_switch_fiber(frames, &own_bottom, &own_size);
    switch_there();
    __sanitizer_start_switch_fiber(&frames, own_bottom, own_size);
    __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
#else
    switch_there();
#endif
  }

 private:
  // Only touched pages cost memory. Below 2 MiB, a stack never gets a huge page.
  static constexpr std::size_t kBytes = 1 << 20;

  [[nodiscard]] char* bottom() const { return static_cast<char*>(stack_.sp) - stack_.size; }

  // A fibre's first frame never returns, so AddressSanitizer would keep it poisoned.
  void forget_frames() const {
#ifdef __SANITIZE_ADDRESS__
    __asan_unpoison_memory_region(bottom(), stack_.size);
#endif
  }

  boost::context::protected_fixedsize_stack allocator_{kBytes};
  boost::context::stack_context stack_ = allocator_.allocate();
#ifdef __SANITIZE_THREAD__
  void* tsan_fibre_ = __tsan_create_fiber(0);
#endif
};

}  // namespace psbench::bench
