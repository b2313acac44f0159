#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace psbench::transport {

struct OptionSpec {
  enum class Kind : std::uint8_t { Choice, Bytes, Count, Text };

  std::string key;  ///< It starts with the transport's name, as in "tcp.send".
  Kind kind = Kind::Text;
  std::string fallback;  ///< The default value. For a number it may be "auto".
  std::string help;
  std::vector<std::string> choices;
  std::uint64_t min = 0;
  std::uint64_t max = UINT64_MAX;

  /// Returns the canonical spelling of a value. Throws BadOption if it is invalid.
  [[nodiscard]] std::string normalise(const std::string& value) const;
};

inline std::string streams_key(const std::string& transport) { return transport + ".streams"; }

/// A transport that lists this option gets several links between each worker and server, each with
/// a thread and an equal part of the shard. The transport needs no code for that.
inline OptionSpec streams_option(const std::string& transport) {
  return {streams_key(transport),
          OptionSpec::Kind::Count,
          "auto",
          "parallel connections between two tasks",
          {},
          1,
          64};
}

using OptionValues = std::map<std::string, std::string>;

/// A transport's options: the user's validated values, and the defaults for the rest.
class Options {
 public:
  Options() = default;
  /// Throws BadOption for an unknown key or an invalid value.
  Options(const std::vector<OptionSpec>& specs, const OptionValues& given);

  [[nodiscard]] const std::string& text(const std::string& key) const { return values_.at(key); }
  /// The value of a Bytes or Count option, or nothing for "auto".
  [[nodiscard]] std::optional<std::uint64_t> number(const std::string& key) const;
  [[nodiscard]] const OptionValues& values() const { return values_; }

 private:
  OptionValues values_;
};

/// Reads "4096", "64k", "256KiB" or "1.5 MB"; kB, MB and GB are powers of 1000, and k, M and G of
/// 1024. A bare number counts `bare_unit` bytes. Gives nothing unless the size is a whole number of
/// bytes below 2^53.
std::optional<std::uint64_t> parse_bytes(std::string_view text, std::uint64_t bare_unit = 1);

/// The shortest exact spelling that parse_bytes() reads back.
std::string format_bytes(std::uint64_t bytes);

/// Reads decimal digits, and nothing else.
std::optional<std::uint64_t> parse_count(std::string_view text);

std::string lower_case(std::string_view text);

}  // namespace psbench::transport
