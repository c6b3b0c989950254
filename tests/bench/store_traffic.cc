// Creates cliques over a SerialStore.
#include "tests/bench/store_traffic.h"

#include <barrier>
#include <cstdint>
#include <thread>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/bench/rank_runner.h"

namespace coterie::bench {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

Creation MeasureCreation(const Cluster& cluster) {
  SerialStore store(cluster.service_time, cluster.store_has_get);
  std::vector<client::Clique> cliques(cluster.num_processes);
  Creation creation = {};
  Clock::time_point start;
  std::barrier ready(cluster.num_processes,
                     [&]() noexcept { start = Clock::now(); });
  std::barrier done(cluster.num_processes, [&]() noexcept {
    creation = {store.traffic(), SecondsSince(start)};
  });
  RunAsThreads(cluster.num_processes, [&](int index) {
    const int machine = index / cluster.processes_per_machine;
    const client::Client client =
        client::MakeClient({{"backend", cluster.backend},
                            {"machine_name", std::to_string(machine)},
                            {"log_level", "error"}},
                           store.callbacks());
    std::vector<int32_t> local_ranks;
    for (int rank = index * cluster.num_ranks / cluster.num_processes;
         rank < (index + 1) * cluster.num_ranks / cluster.num_processes;
         ++rank) {
      local_ranks.push_back(rank);
    }
    ready.arrive_and_wait();
    cliques[index] = client::MakeClique(client, cluster.num_ranks, local_ranks);
    done.arrive_and_wait();
  });
  return creation;
}

double MeasureWaitingRate(int rank, bool store_has_get) {
  SerialStore store({}, store_has_get);
  double rate = 0;
  RunAsThreads(2, [&](int index) {
    if (index != rank) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      const Clock::time_point start = Clock::now();
      const int64_t before = store.traffic().requests();
      std::this_thread::sleep_for(std::chrono::seconds(3));
      rate = static_cast<double>(store.traffic().requests() - before) /
             SecondsSince(start);
    }
    client::MakeClique(
        client::MakeClient({{"backend", "host"}}, store.callbacks()), 2,
        {index});
  });
  return rate;
}

}  // namespace coterie::bench
