#pragma once

#include <stdexcept>

namespace psbench {

/// The user asked for something impossible. The message gives the cause and the fix.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A file that the user named cannot be read or understood, or could never be written.
struct FileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Output could not be written, as on a full disk. The command line is not at fault.
struct WriteError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Data did not arrive as it was sent.
struct VerificationError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The exit statuses.
constexpr int kExitOk = 0;
constexpr int kExitFailed = 1;
constexpr int kExitUsage = 2;
constexpr int kExitRegression = 3;
constexpr int kExitFindings = 3;
constexpr int kExitUnavailable = 4;
constexpr int kExitInterrupted = 130;

}  // namespace psbench
