#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <memory>
#include <string>

#include "psbench/transport/error.h"
#include "psbench/transport/owned.h"

namespace psbench::transport::libfabric {

struct CloseFid {
  template <class Handle>
  void operator()(Handle* handle) const {
    fi_close(&handle->fid);
  }
};

template <class Handle>
using Fid = std::unique_ptr<Handle, CloseFid>;
using Info = Owned<fi_info, fi_freeinfo>;

/// Checks the result of a call that fails by returning a negative error number.
inline void check(ssize_t status, const char* call, const char* advice = "") {
  if (status < 0)
    throw Error(std::string(call) + ": " + fi_strerror(static_cast<int>(-status)) + advice);
}

/// Calls open(&handle), and returns an owner of the new handle.
template <class Handle, class Open>
Fid<Handle> opened(const char* call, Open open, const char* advice = "") {
  Handle* handle = nullptr;
  check(open(&handle), call, advice);
  return Fid<Handle>(handle);
}

}  // namespace psbench::transport::libfabric
