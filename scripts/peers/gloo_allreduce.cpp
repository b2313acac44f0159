// gloo_allreduce BYTES OPERATIONS RANK FOLDER, twice. The two ranks meet in the empty folder.
#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <memory>
#include <string>

#include "allreduce_trial.h"

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const int rank = std::stoi(argv[3]);
  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  gloo::rendezvous::FileStore store(argv[4]);
  const auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
  context->connectFullMesh(store, device);

  const auto reduce = [&](std::span<int> mine, std::span<int> sum) {
    gloo::AllreduceOptions options(context);
    options.setInput(mine.data(), mine.size());
    options.setOutput(sum.data(), sum.size());
    options.setReduceFunction([](void* to, const void* x, const void* y, std::size_t count) {
      gloo::sum<int>(to, x, y, count);
    });
    gloo::allreduce(options);
  };
  time_allreduce(rank, std::stoul(argv[1]), std::stoi(argv[2]), reduce, [&] {
    gloo::BarrierOptions options(context);
    gloo::barrier(options);
  });
}
