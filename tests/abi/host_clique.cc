#include "tests/abi/host_clique.h"

#include <future>

#include "tests/support/require.h"

namespace coterie::test {

client::Client HostClient(client::Options options, const Coterie_Store* store) {
  options.emplace_back("backend", "host");
  return client::MakeClient(options, store);
}

void InParallel(int count, const std::function<void(int)>& body) {
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.push_back(std::async(std::launch::async, body, i));
  }
  for (std::future<void>& thread : threads) thread.get();
}

void StartSum(const client::Communicator& communicator, int32_t* value,
              Coterie_Launch launch) {
  client::Communicator_AllReduce({.communicator = communicator.get(),
                                  .send = {value, sizeof *value},
                                  .recv = {value, sizeof *value},
                                  .count = 1,
                                  .element_type = COTERIE_TYPE_S32,
                                  .launch = launch});
}

void RequireSums(const client::Clique& clique, int rank) {
  const size_t num_ranks =
      client::Clique_GetInfo({.clique = clique.get()}).key->num_devices;
  int32_t bits = 1 << rank;
  StartSum(client::GetCommunicator(clique, rank), &bits);
  RequireEqual(bits, (1 << num_ranks) - 1);
}

void RequireCliqueOf(const std::vector<const client::Client*>& clients) {
  const int num_ranks = static_cast<int>(clients.size());
  InParallel(num_ranks, [&](int rank) {
    RequireSums(client::MakeClique(*clients[rank], num_ranks, {rank}), rank);
  });
}

}  // namespace coterie::test
