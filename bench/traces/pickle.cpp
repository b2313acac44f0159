#include "psbench/bench/traces/pickle.h"

#include <fmt/format.h>

#include <bit>
#include <deque>
#include <unordered_map>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

// These are the names in Python's pickletools.
enum class Opcode : std::uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
  ShortBinUnicode = 0x8c,
  Memoize = 0x94,
  Frame = 0x95,
};

// The memo lets many containers share a value, so the reader first builds a graph, and then expands
// that within a budget.
class Unpickler {
 public:
  Unpickler(std::string_view bytes, std::string_view skipped_key)
      : rest_(bytes), size_(bytes.size()), skipped_key_(skipped_key) {}

  TraceJson read() {
    for (auto opcode = next_opcode(); opcode != Opcode::Stop; opcode = next_opcode()) take(opcode);
    return expand(top(), 0);
  }

 private:
  // A real dump expands to about 30 times its size.
  static constexpr std::uint64_t kMostExpansion = 60;
  static constexpr std::uint64_t kBytesOfAValue = 40;
  static constexpr std::size_t kDeepest = 32;

  struct Node {
    TraceJson value;                   // A container's is empty.
    std::vector<std::uint32_t> items;  // A dict's keys alternate with their values.
  };

  [[noreturn]] void refuse(const std::string& problem) const {
    throw UsageError(fmt::format("its pickle {} at byte {}; copy the dump again", problem,
                                 size_ - rest_.size()));
  }

  std::string_view take_bytes(std::uint64_t count) {
    if (count > rest_.size()) refuse("is cut short");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::uint64_t take_unsigned(std::size_t bytes) {
    std::uint64_t number = 0;
    for (int shift = 0; const unsigned char byte : take_bytes(bytes)) {
      number |= std::uint64_t{byte} << shift;
      shift += 8;
    }
    return number;
  }

  std::int64_t take_signed(std::size_t bytes) {
    // An unsigned 64-bit number has a ninth byte, which is zero.
    if (bytes > sizeof(std::int64_t)) {
      take_bytes(bytes);
      return INT64_MAX;
    }
    const std::size_t spare = bytes == 0 ? 0 : 64 - 8 * bytes;
    return static_cast<std::int64_t>(take_unsigned(bytes) << spare) >> spare;
  }

  Opcode next_opcode() { return static_cast<Opcode>(take_unsigned(1)); }

  void push(TraceJson value, std::vector<std::uint32_t> items = {}) {
    spend(kBytesOfAValue, read_budget_);
    stack_.push_back(nodes_.size());
    nodes_.push_back({std::move(value), std::move(items)});
  }

  std::uint32_t top() const {
    if (stack_.empty()) refuse("is damaged");
    return stack_.back();
  }

  std::vector<std::uint32_t> pop(std::size_t count) {
    if (count > stack_.size()) refuse("is damaged");
    std::vector<std::uint32_t> items(stack_.end() - static_cast<std::ptrdiff_t>(count),
                                     stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<std::uint32_t> pop_to_mark() {
    if (marks_.empty()) refuse("is damaged");
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void extend(TraceJson::value_t type, const std::vector<std::uint32_t>& items) {
    Node& container = nodes_[top()];
    if (container.value.type() != type || (container.value.is_object() && items.size() % 2 != 0))
      refuse("is damaged");
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  void recall(std::uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) refuse("is damaged");
    stack_.push_back(found->second);
  }

  void remember(std::uint64_t key) { memo_[key] = top(); }

  void take(Opcode opcode) {
    using enum Opcode;
    using Type = TraceJson::value_t;
    // clang-format off
    switch (opcode) {
      case Proto: take_bytes(1); break;
      case Frame: take_bytes(8); break;
      case Mark: marks_.push_back(stack_.size()); break;
      case None: push(nullptr); break;
      case NewTrue: case NewFalse: push(opcode == NewTrue); break;
      case BinInt: push(take_signed(4)); break;
      case BinInt1: push(take_unsigned(1)); break;
      case BinInt2: push(take_unsigned(2)); break;
      case Long1: push(take_signed(take_unsigned(1))); break;
      case BinFloat: push(std::bit_cast<double>(__builtin_bswap64(take_unsigned(8)))); break;
      case BinUnicode: push(take_bytes(take_unsigned(4))); break;
      case ShortBinUnicode: push(take_bytes(take_unsigned(1))); break;
      case EmptyList: case EmptyTuple: push(Type::array); break;
      case EmptyDict: push(Type::object); break;
      case Tuple: push(Type::array, pop_to_mark()); break;
      case Tuple1: push(Type::array, pop(1)); break;
      case Tuple2: push(Type::array, pop(2)); break;
      case Tuple3: push(Type::array, pop(3)); break;
      case Append: extend(Type::array, pop(1)); break;
      case Appends: extend(Type::array, pop_to_mark()); break;
      case SetItem: extend(Type::object, pop(2)); break;
      case SetItems: extend(Type::object, pop_to_mark()); break;
      case BinPut: remember(take_unsigned(1)); break;
      case LongBinPut: remember(take_unsigned(4)); break;
      case Memoize: remember(memo_.size()); break;
      case BinGet: recall(take_unsigned(1)); break;
      case LongBinGet: recall(take_unsigned(4)); break;
      // clang-format on
      default:
        throw UsageError(fmt::format(
            "its pickle has the opcode {:#04x} at byte {}, which is not plain data and could run "
            "code; a flight-recorder dump has none, so check where the file came from",
            static_cast<int>(opcode), size_ - rest_.size() - 1));
    }
  }

  static void spend(std::uint64_t bytes, std::uint64_t& budget) {
    if (bytes > budget) {
      throw UsageError(
          "its pickle expands to far more than a flight-recorder dump does; check where the file "
          "came from");
    }
    budget -= bytes;
  }

  // NOLINTNEXTLINE(misc-no-recursion): kDeepest bounds it.
  TraceJson expand(std::uint32_t index, std::size_t depth) {
    const Node& node = nodes_[index];
    spend(depth > kDeepest ? UINT64_MAX : kBytesOfAValue, expansion_budget_);
    if (node.value.is_string())
      spend(node.value.get_ref<const std::string&>().size(), expansion_budget_);
    TraceJson value = node.value;
    for (std::size_t i = 0; i < node.items.size(); ++i) {
      TraceJson item = expand(node.items[i], depth + 1);
      if (value.is_array()) {
        value.push_back(std::move(item));
      } else if (const std::string key = text_in(item); ++i, key != skipped_key_) {
        value[key] = expand(node.items[i], depth + 1);
      }
    }
    return value;
  }

  std::string_view rest_;
  std::size_t size_;
  std::string_view skipped_key_;
  // A dump has a new value in every few bytes, and not in each.
  std::uint64_t read_budget_ = (size_ / 2 + 1000) * kBytesOfAValue;
  std::uint64_t expansion_budget_ = (size_ + 100'000) * kMostExpansion;
  std::deque<Node> nodes_;
  std::vector<std::uint32_t> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, std::uint32_t> memo_;
};

}  // namespace

TraceJson read_pickle(std::string_view bytes, std::string_view skipped_key) {
  return Unpickler(bytes, skipped_key).read();
}

}  // namespace psbench::bench
