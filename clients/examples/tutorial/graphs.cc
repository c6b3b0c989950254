// Captures an all-reduce in a CUDA graph, and replays it with new inputs.
#include <cstdio>

#include "clients/common/cuda_driver.h"
#include "clients/common/device.h"
#include "clients/examples/tutorial/steps.h"

namespace coterie::example {

void UseGraphs(const client::Client& client, int rank) {
  const auto clique = client::MakeClique(client, kNumRanks, {rank});
  const auto communicator = client::GetCommunicator(clique);

  // A framework has its own stream and memory. Here a Device supplies them.
  const auto device =
      client::MakeCudaDevice(client::GetInfo(communicator).device_ordinal);
  const auto stream = static_cast<CUstream>(device->launch().cuda_stream);
  const auto memory = device->Allocate(sizeof(float));
  const client::Span on_gpu(reinterpret_cast<float*>(memory.get()), 1);

  CUgraph graph = nullptr;
  COTERIE_CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  client::AllReduce(communicator, on_gpu, on_gpu, COTERIE_REDUCTION_SUM,
                    stream);
  COTERIE_CU(cuStreamEndCapture, stream, &graph);
  CUgraphExec replay = nullptr;
  COTERIE_CU(cuGraphInstantiateWithFlags, &replay, graph, 0);

  for (int step = 1; step <= 2; ++step) {
    float value = step * (rank + 1.0f);
    device->Upload(memory.get(), &value, sizeof value);
    COTERIE_CU(cuGraphLaunch, replay, stream);
    COTERIE_CU(cuStreamSynchronize, stream);
    client::CheckHealth(clique);  // A replay has no event to carry a failure.
    device->Download(&value, memory.get(), sizeof value);
    std::printf("rank %d: replay %d gives %g\n", rank, step, value);
  }
  COTERIE_CU(cuGraphExecDestroy, replay);
  COTERIE_CU(cuGraphDestroy, graph);
}

}  // namespace coterie::example
