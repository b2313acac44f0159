#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace psbench::transport {

/// After this, the link or endpoint that threw it may only be destroyed.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The other end went away. Usually the symptom of a fault that is reported elsewhere.
struct PeerLost : Error {
  using Error::Error;
};

/// The transport cannot run on this host. The message gives the cause and the fix.
struct Unavailable : Error {
  using Error::Error;
};

/// The user named an unknown transport or option, or gave a value that it does not take.
struct BadOption : Error {
  using Error::Error;
};

/// Thrown out of a wait after Waiter::cancel().
struct Cancelled : Error {
  Cancelled() : Error("cancelled") {}
};

inline std::string errno_text(int code = errno) { return std::generic_category().message(code); }

/// Checks the result of a call that fails by returning a negative number and setting errno.
template <class Result>
Result check_errno(Result result, const char* call) {
  if (result < 0) {
    const int code = errno;
    throw Error(std::string(call) + ": " + errno_text(code));
  }
  return result;
}

}  // namespace psbench::transport
