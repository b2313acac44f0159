#include "psbench/bench/control/child_process.h"
#include "psbench/bench/launch/launchers.h"

namespace psbench::bench {
namespace {

class LocalAgent final : public Agents {
 public:
  // Hanging up first lets the agent reap its tasks, so that none is seen after psbench ends.
  ~LocalAgent() override { process_.finish(std::chrono::milliseconds(500)); }

  std::vector<AgentConnection> connections() override { return {{&process_.channel()}}; }
  [[nodiscard]] bool remote() const override { return false; }

 private:
  ChildProcess process_{{"agent"}};
};

}  // namespace

std::unique_ptr<Agents> launch_local_agent() { return std::make_unique<LocalAgent>(); }

}  // namespace psbench::bench
