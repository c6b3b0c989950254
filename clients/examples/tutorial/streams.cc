// Launches calls on a stream, and waits for them later.
#include <cstdio>
#include <vector>

#include "clients/examples/tutorial/steps.h"

namespace coterie::example {

void UseStreams(const client::Client& client, int rank) {
  const auto clique = client::MakeClique(client, kNumRanks, {rank});
  const auto communicator = client::GetCommunicator(clique);
  const client::Stream stream = client::MakeStream(client);

  std::vector<float> gradient(1000, rank + 1.0f);
  std::vector<float> shard = {10.0f * (rank + 1)};
  std::vector<float> weights(kNumRanks);

  // Both calls return at once, and run in this order.
  client::Event done;
  client::AllReduce(communicator, gradient, gradient, COTERIE_REDUCTION_AVERAGE,
                    stream);
  client::AllGather(communicator, shard, weights, {stream, &done});

  // This thread may compute here, if it leaves the buffers alone.

  client::Await(done);
  std::printf("rank %d: gradient %g, weights %g %g\n", rank, gradient[0],
              weights[0], weights[1]);
}

}  // namespace coterie::example
