#pragma once

#include <memory>

namespace psbench::transport {

template <auto Destroy>
struct CallOnRelease {
  template <class Handle>
  void operator()(Handle* handle) const {
    static_cast<void>(Destroy(handle));
  }
};

/// Owns a C library's handle: Owned<ibv_pd, ibv_dealloc_pd>.
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<Handle, CallOnRelease<Destroy>>;

}  // namespace psbench::transport
