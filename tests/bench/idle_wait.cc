// Prints the share of a core that a process uses, with all its threads, while
// its rank on `host` waits a second for the other.
#include <chrono>
#include <ctime>
#include <string>
#include <thread>

#include "clients/cli/support/environment.h"
#include "clients/cli/support/output.h"
#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/bench/rank_runner.h"

int main() {
  namespace client = coterie::client;
  coterie::cli::PrepareEnvironment();
  const client::TemporaryDirectory store;
  coterie::bench::RunAsProcesses(2, [&](int rank) {
    const client::Client owner = client::MakeClient(
        {{"backend", "host"}, {"store_directory", store.path()}});
    const client::Clique clique = client::MakeClique(owner, 2, {rank});
    const client::Communicator communicator =
        client::GetCommunicator(clique, rank);
    client::Communicator_Barrier({.communicator = communicator.get()});
    const std::clock_t start = std::clock();
    if (rank == 1) std::this_thread::sleep_for(std::chrono::seconds(1));
    client::Communicator_Barrier({.communicator = communicator.get()});
    const double share =
        static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    if (rank == 0) coterie::cli::PrintLine(std::to_string(share));
  });
}
