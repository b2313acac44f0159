#include "psbench/bench/cluster/child_process.h"
#include "psbench/bench/cluster/launcher.h"

namespace psbench::bench {
namespace {

class LocalAgent final : public Agents {
 public:
  ~LocalAgent() override {
    // Hanging up first lets the agent reap its tasks, so that none is seen after psbench ends.
    try {
      process_.finish(std::chrono::milliseconds(500));
    } catch (const std::exception&) {
      process_.kill();
    }
  }

  std::vector<Channel*> channels() override { return {&process_.channel()}; }

 private:
  ChildProcess process_{{"agent"}};
};

}  // namespace

std::unique_ptr<Agents> launch_local_agent() { return std::make_unique<LocalAgent>(); }

}  // namespace psbench::bench
