// One rank of a job that launcher_test.py starts. The argument names what it
// does. It prints its place, or the failure that it met.
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>
#include <string_view>
#include <thread>

#include "coterie/coterie.hpp"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

int32_t SumOf(const client::Clique& clique, int rank, int32_t value) {
  client::Communicator_AllReduce(
      {.communicator = client::GetCommunicator(clique, rank).get(),
       .send = {&value, sizeof value},
       .recv = {&value, sizeof value},
       .count = 1,
       .element_type = COTERIE_TYPE_S32});
  return value;
}

std::string RunRank(std::string_view scenario) {
  const char* variable = std::getenv("PMIX_RANK");
  if (scenario == "late" && variable != nullptr && variable[0] == '1') {
    // The launcher ends this process once the other one has failed.
    std::this_thread::sleep_for(std::chrono::seconds(30));
  }
  const client::Client client = client::MakeClient({});
  const auto job = client::Clique_CreateForJob({.client = client.get()});
  const client::Clique clique(job.clique);
  const int32_t sum = SumOf(clique, job.rank, job.rank + 1);
  const std::string place =
      Cat(job.rank, " of ", job.num_ranks, " on ",
          client::Clique_GetInfo({.clique = clique.get()}).topology, ": ", sum);
  if (scenario != "more") return place;

  const client::Clique second(
      client::Clique_CreateForJob({.client = client.get()}).clique);
  RequireEqual(SumOf(second, job.rank, 1), job.num_ranks);
  // A clique within one process stays apart from those of the other processes.
  RequireEqual(SumOf(client::MakeClique(client, 1, {}), 0, job.rank), job.rank);
  // The store must outlast rank 0's part in the job.
  if (job.rank == 0) return place;
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const int32_t rank = job.rank - 1;
  const client::Clique rest =
      client::MakeClique(client, job.num_ranks - 1, {rank});
  RequireEqual(SumOf(rest, rank, 1), job.num_ranks - 1);
  return place;
}

}  // namespace
}  // namespace coterie::test

int main(int argc, char** argv) try {
  std::cout << coterie::test::RunRank(argc > 1 ? argv[1] : "") + "\n";
  return 0;
} catch (const std::exception& error) {
  std::cout << std::string(error.what()) + "\n";
  return 1;
}
