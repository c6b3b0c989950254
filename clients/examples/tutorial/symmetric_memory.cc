// Reads another process's memory through a plain pointer.
#include <cstdio>

#include "clients/examples/tutorial/steps.h"

namespace coterie::example {

void UseSymmetricMemory(const client::Client& client, int rank) {
  const auto clique = client::MakeClique(client, kNumRanks, {rank});
  const auto communicator = client::GetCommunicator(clique);

  const auto buffer = client::MakeAllocation(client, sizeof(float));
  const auto memory = client::MakeSymmetricMemory(communicator, buffer.range);
  float* own = buffer.data<float>();
  const float* next =
      client::PeerPointer<float>(memory, (rank + 1) % kNumRanks);

  *own = 10.0f * (rank + 1);
  client::Barrier(communicator);  // Every rank has written.
  const float seen = *next;
  client::Barrier(communicator);  // Every rank has read.

  // Collectives take symmetric buffers as they take any others.
  client::AllReduce(communicator, {own, 1}, {own, 1});
  std::printf("rank %d: read %g, and the sum is %g\n", rank, seen, *own);
}

}  // namespace coterie::example
