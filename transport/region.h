#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace psbench::transport {

enum class MemoryKind : std::uint8_t { Host, Cuda };

/// What links will do with a region, so that a transport shares or registers no more than that.
struct RegionUse {
  bool outbox = false;
  bool inbox = false;
};

/// Memory that an endpoint allocated. It must outlive the links that use it.
class Region {
 public:
  Region() = default;
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  virtual ~Region() = default;

  /// Only compute kernels for the region's kind of memory may dereference these bytes.
  [[nodiscard]] virtual std::span<std::byte> bytes() const = 0;
  [[nodiscard]] virtual MemoryKind kind() const { return MemoryKind::Host; }
  /// Whether the pages are shared memory that other processes may map.
  [[nodiscard]] virtual bool shared() const { return false; }
};

/// The part of a region that one link uses.
struct Window {
  Region* region = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  [[nodiscard]] std::byte* data() const {
    return region != nullptr ? region->bytes().data() + offset : nullptr;
  }
  explicit operator bool() const { return region != nullptr; }
};

}  // namespace psbench::transport
