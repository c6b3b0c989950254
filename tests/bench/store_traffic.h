// Measures what creating a large GPU clique asks of the framework's store. It
// needs the fake GPU and NCCL on the library path.
#ifndef COTERIE_TESTS_BENCH_STORE_TRAFFIC_H_
#define COTERIE_TESTS_BENCH_STORE_TRAFFIC_H_

#include <chrono>
#include <string>

#include "tests/bench/serial_store.h"

namespace coterie::bench {

// Each "process" is a thread with its own client, and an equal share of the
// ranks.
struct Cluster {
  int num_ranks;
  int num_processes = num_ranks;
  int processes_per_machine = 1;
  std::string backend = "cuda";
  bool store_has_get = true;
  std::chrono::nanoseconds service_time{0};  // Of each request to the store.
};

struct Creation {
  StoreTraffic traffic;
  double seconds;  // From when all clients exist until all have the clique.
};

Creation MeasureCreation(const Cluster& cluster);

// Returns the requests a second of `rank`, while it waits for the other rank of
// a clique of two. The first second, with its quick polls, is left out.
double MeasureWaitingRate(int rank, bool store_has_get);

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_STORE_TRAFFIC_H_
