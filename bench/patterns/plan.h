// What a pattern tells the engine: each task's tensors and links, and each link's steps.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "psbench/bench/patterns/contents.h"
#include "psbench/bench/patterns/workload.h"

namespace psbench::bench {

/// Rounded up to a cache line, so that neighbours in a buffer do not share one.
constexpr std::uint64_t padded(std::uint64_t bytes) { return (bytes + 63) / 64 * 64; }

/// Returns round % copies, without a division in the usual cases.
constexpr std::uint64_t copy_in(std::uint64_t round, std::uint32_t copies) {
  return copies <= 2 ? round & (copies - 1) : round % copies;
}

struct TensorPlan {
  const char* name = "";
  Shard shard;
  std::uint32_t stamps = 1;  ///< How many owners have stamps in it.
  std::uint32_t copies = 1;  ///< Round r uses copy r % copies.
  std::uint32_t buffer = 0;  ///< Tensors that one window covers must share a buffer.
  std::uint64_t offset = 0;  ///< In bytes, within the buffer.
  std::uint32_t link = 0;    ///< This link's thread allocates the buffer.
  bool many_adders = false;
  bool is_augend = false;  ///< The builder sets this if some step adds to the tensor.
  /// Whether each page holds the test values of its destination; see Shard::page_shift().
  bool holds_outgoing_pages = false;

  [[nodiscard]] std::uint64_t bytes() const {
    return (copies - 1) * padded(shard.bytes()) + shard.bytes();
  }
};

/// Bytes of a buffer. An empty one stands for no window.
struct WindowPlan {
  std::uint32_t buffer = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// One end of a link. Most members are transport::LinkSpec's.
struct LinkPlan {
  std::uint64_t id = 0;
  TaskId peer;
  bool listens = false;  ///< It tells the link's two ends apart.
  bool accepts = false;  ///< Whether the peer connects to this end. It is usually `listens`.
  const char* purpose = "stream";  ///< Traces show it, with the stream's number.
  std::uint32_t stream = 0;
  /// The links of a pipeline feed each other, and so are best run on one thread.
  std::uint32_t pipeline = 0;
  WindowPlan outbox;
  WindowPlan incoming;  ///< It has the size of the peer's outbox.
  bool lands = false;   ///< Whether payloads are written to `incoming`, or lent to this end.
  std::uint64_t max_payload = kernels::kWordBytes;
  /// This end may block on another link with sends outstanding, so the engine must keep polling it.
  bool needs_progress = false;
  /// The transport cannot land the payloads where they belong, so the engine must copy them there.
  bool needs_copy = false;

  [[nodiscard]] WindowPlan inbox() const { return lands ? incoming : WindowPlan{}; }
};

/// Words of a tensor, or the round's blocks of a sparse one, which travel chunk by chunk.
struct Transfer {
  std::uint32_t tensor = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  /// Where the sender's tensor begins in its outbox, in bytes, and how many copies it has.
  std::uint64_t source_offset = 0;
  std::uint32_t source_copies = 1;
  /// If this is not 0, so many of a sparse tensor's blocks travel, and land at other offsets.
  std::uint64_t pages = 0;

  /// Calls visit(chunks) for the transfer's chunks, as they lie in the receiver's tensor.
  template <class Visit>
  void for_each_run(const Shard& shard, std::uint64_t round, Visit visit) const {
    pages > 0 ? shard.for_each_run({.count = pages}, visit)
              : shard.for_each_run(begin, end, round, visit);
  }

  /// How many bytes further on this word lies at the receiver than at the sender.
  [[nodiscard]] std::int64_t displacement_of(std::uint64_t word, const Shard& shard) const {
    if (pages == 0) return 0;
    return static_cast<std::int64_t>((word - (word + shard.page_shift()) % shard.words) *
                                     kernels::kWordBytes);
  }

  /// The offset of the message that begins with this word.
  [[nodiscard]] std::uint64_t offset_of(std::uint64_t word, const Shard& shard,
                                        std::uint64_t round) const {
    return source_offset + copy_in(round, source_copies) * padded(shard.bytes()) +
           word * kernels::kWordBytes - displacement_of(word, shard);
  }
};

enum class MessageKind : std::uint8_t { Chunk, Request, Added, Read };

/// For a sparse tensor's block, it is given the pass in place of the round.
using ContentsByRound = std::function<Contents(std::uint64_t round)>;

/// The ranges of a dense tensor to which a check is confined. Each begins where a chunk does.
using Parts = std::vector<kernels::Range>;

/// What a transfer's payload must be. Verification::All checks every word against it.
struct Arrival {
  ContentsByRound contents;  ///< Null where the check at the end sees every bit of every round.
  std::uint32_t owner = 0;   ///< The stamps of this owner must be `own_stamp`.
};

struct StepSink;

namespace step {

/// Hands the round's steps to the sink one by one, where a list of them would be too long.
struct Generate {
  std::function<void(std::uint64_t round, const StepSink& take)> steps;
};

struct Send : Transfer {};
/// Receives into the link's inbox.
struct Land : Transfer {
  Arrival arrival;
  bool checksummed = false;  ///< Its contents cannot be known, and CompareChecksum follows.
};
/// Receives, and sets the tensor to `augend` plus what came. The two may be the same.
struct Add : Transfer {
  std::uint32_t augend = 0;
  Arrival arrival;
  Swing swing;
};
/// Copies words within the task, to the same place in another tensor.
struct Copy {
  std::uint32_t tensor = 0;
  std::uint32_t source = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// Copies what the round moves of a tensor that other links keep adding to, and takes its checksum.
struct Snapshot {
  std::uint32_t tensor = 0;
  std::uint32_t source = 0;
};
/// Sends the checksum of the link's snapshots in this round.
struct SendChecksum {};
/// Receives it, and compares it with that of what has landed. The tensor is named in the error.
struct CompareChecksum {
  std::uint32_t tensor = 0;
};

/// Signal sends a message without a payload, and Await receives one.
struct Signal {
  MessageKind kind;
};
struct Await {
  MessageKind kind;
};

/// Adds one to a counter.
struct Post {
  std::uint32_t counter = 0;
};
/// Waits for all of a counter's posts in the round that is `lag` before this one.
struct Wait {
  std::uint32_t counter = 0;
  std::uint64_t posts = 1;  ///< The number in each round.
  std::uint64_t lag = 0;

  [[nodiscard]] std::uint64_t target_in(std::uint64_t round) const {
    return round < lag ? 0 : (round - lag + 1) * posts;
  }
};

/// Generated steps use a counter in this way instead, since their number differs among rounds.
struct Raise {
  std::uint32_t counter = 0;
  std::uint64_t value = 0;
};
struct Reach {
  std::uint32_t counter = 0;
  std::uint64_t value = 0;
};

/// Fills every copy. In this step and the next three, `own_stamp` applies to the stamps of `owner`.
struct Fill {
  std::uint32_t tensor = 0;
  std::uint32_t owner = 0;
  Contents contents;
};
struct Stamp {
  std::uint32_t tensor = 0;
  std::uint32_t owner = 0;
  ContentsByRound contents;  ///< Only `own_stamp` is written.
};
/// Stamps only what a transfer takes from a tensor that serves transfers of many lengths.
struct StampPart : Transfer {
  std::uint32_t stamp = 0;
};
/// Restores the test value of such a transfer's last word, which a longer one would not stamp.
struct Unstamp {
  std::uint32_t tensor = 0;
  std::uint64_t word = 0;
};
/// Checks the first own stamp of each chunk, and unless `stamps_only` one word more. This is what
/// Verification::Last does in place of checking each Arrival.
struct SpotCheck {
  std::uint32_t tensor = 0;
  std::uint32_t owner = 0;
  ContentsByRound contents;
  bool stamps_only = false;
  std::optional<Parts> parts;
};
/// Checks every word of each copy, for the last timed round that used it. Blocks that have not
/// moved since they were filled must be unchanged.
struct Verify {
  std::uint32_t tensor = 0;
  std::uint32_t owner = 0;
  ContentsByRound contents;
  /// Whether to check the round after the timed ones instead, and nothing that those left behind.
  bool closing_round = false;
  std::optional<Parts> parts;
  /// For a sum whose pipelines each end by the clock, this replaces the weight of `contents`. It is
  /// given the last round of each of the task's pipelines.
  std::function<std::uint32_t(std::span<const std::uint64_t> last_rounds)> weight;

  /// Returns the same check with `weight` worked into `contents`.
  [[nodiscard]] Verify after(std::span<const std::uint64_t> last_rounds) const {
    Verify known = *this;
    if (!weight) return known;
    known.contents = [own = contents, sum = weight(last_rounds)](std::uint64_t round) {
      Contents due = own(round);
      due.weight = sum;
      return due;
    };
    return known;
  }
};

/// The warm-up skips this step.
struct Pause {
  double seconds = 0;
};

/// Makes this round its pipeline's last, if the workload's seconds are over. The round's messages
/// tell the peer, so it must come before them.
struct Conclude {};

struct Start {};
/// Waits until the round is due in an open loop, and starts the operation as of that time. Links
/// with the same `schedule` have the same arrivals. In the warm-up it acts as Start.
struct Pace {
  std::uint32_t schedule = 0;
};
/// Records an operation's latency, from the Start of that link. Without one, an operation starts
/// as the one before it finishes.
struct Finish {
  std::uint32_t link = 0;
};

/// Adds the time since the link's previous CountTime to one of its totals. Total 0 discards it.
struct CountTime {
  std::uint32_t total = 0;
};

}  // namespace step

using Step =
    std::variant<step::Send, step::Land, step::Add, step::Copy, step::Signal, step::Await,
                 step::Post, step::Wait, step::Fill, step::Stamp, step::SpotCheck, step::Verify,
                 step::Pause, step::Conclude, step::Start, step::Pace, step::Finish, step::Snapshot,
                 step::SendChecksum, step::CompareChecksum, step::Generate, step::Raise,
                 step::Reach, step::StampPart, step::Unstamp, step::CountTime>;
using Steps = std::vector<Step>;

struct StepSink : std::function<void(const Step&)> {};

/// What one end of a link does. Every task ends each list before any begins the next.
struct Program {
  Steps fill;       ///< It runs at first, and before each lap of a soak.
  Steps operation;  ///< It runs once in each round of the warm-up and of the timed part.
  Steps refill;     ///< It follows the warm-up, so that the timed rounds must deliver every byte.
  Steps verify;     ///< It runs as the round after the last.
};

/// Programs may be long, and only the task itself needs them.
enum class Detail : std::uint8_t { Links, Programs };

struct TaskPlan {
  std::vector<TensorPlan> tensors;
  std::vector<LinkPlan> links;
  std::vector<Program> programs;  ///< With Detail::Programs, there is one for each link.
  std::uint32_t pipelines = 0;
  std::uint32_t counters = 0;  ///< The task's links wait for each other through these.
  std::uint64_t steps = 0;     ///< An estimate of the steps that grow with the workload.

  /// A pipeline stays on one thread, unless there are more threads than pipelines.
  [[nodiscard]] std::uint32_t thread_of(std::uint32_t link, std::uint32_t threads) const {
    return (threads <= pipelines ? links[link].pipeline : link) % threads;
  }

  [[nodiscard]] std::vector<std::uint64_t> buffer_sizes() const {
    std::vector<std::uint64_t> sizes;
    for (const TensorPlan& tensor : tensors) {
      sizes.resize(std::max<std::size_t>(sizes.size(), tensor.buffer + 1));
      sizes[tensor.buffer] =
          std::max({sizes[tensor.buffer], tensor.offset + tensor.bytes(), padded(1)});
    }
    // The kernel pins and lends part of a huge page much faster than many small pages. The limits
    // keep the waste to 6 MiB for a task, or to an eighth of its memory.
    constexpr std::uint64_t kHugePage = 2 << 20;
    constexpr std::size_t kMostBuffers = 4;
    for (std::uint64_t& size : sizes) {
      if (sizes.size() <= kMostBuffers && size >= kHugePage / 4) size = std::max(size, kHugePage);
      const std::uint64_t rest = (kHugePage - size % kHugePage) % kHugePage;
      if (rest <= size / 8) size += rest;
    }
    return sizes;
  }
};

}  // namespace psbench::bench
