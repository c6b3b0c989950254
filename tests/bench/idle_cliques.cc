// Prints what 200 idle cliques cost a process, each with a client of its own:
//   export LD_LIBRARY_PATH=build/tests/support/fakes
//   build/tests/bench/idle_cliques
#include <chrono>
#include <ctime>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/support/environment.h"
#include "clients/cli/support/output.h"
#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/bench/rank_runner.h"
#include "tests/support/own_threads.h"

namespace coterie::bench {
namespace {

constexpr int kNumCliques = 200;
// Threads that start on demand have ended by then.
constexpr std::chrono::seconds kSettlingTime(3);
constexpr std::chrono::seconds kMeasuredTime(5);

void MeasureIdleCliques(const std::string& backend, bool spans_machines) {
  const client::TemporaryDirectory store;
  RunAsProcesses(2, [&](int rank) {
    const client::Options options = {
        {"backend", backend},
        {"store_directory", store.path()},
        {"machine_name", spans_machines ? std::to_string(rank) : ""},
        {"log_level", "error"}};
    const client::Stream stream =
        client::MakeStream(client::MakeClient(options));
    const auto meet = [&](const client::Clique& clique) {
      client::Communicator_Barrier(
          {.communicator = client::GetCommunicator(clique, rank).get(),
           .launch = {.stream = stream.get()}});
      client::Stream_Synchronize({.stream = stream.get()});
    };
    std::vector<client::Clique> cliques(kNumCliques);
    for (int i = 0; i < kNumCliques; ++i) {
      cliques[i] =
          client::MakeClique(client::MakeClient(options), 2, {rank}, i);
      meet(cliques[i]);
    }
    std::this_thread::sleep_for(kSettlingTime);

    const test::OwnThreads before("coterie-");
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(kMeasuredTime);
    const double cpu_seconds =
        static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    const test::OwnThreads after("coterie-");
    meet(cliques[0]);
    if (rank != 0) return;
    cli::PrintLine(absl::StrFormat(
        "%-22s %7d %11d %14.2f%%",
        backend + (spans_machines ? ", across machines" : ""), after.count,
        (after.num_wake_ups - before.num_wake_ups) / kMeasuredTime.count(),
        100 * cpu_seconds / kMeasuredTime.count()));
  });
}

}  // namespace
}  // namespace coterie::bench

int main() {
  namespace bench = coterie::bench;
  coterie::cli::PrepareEnvironment();
  coterie::cli::PrintLine(
      absl::StrFormat("%-22s threads  wake-ups/s share of a core",
                      std::to_string(bench::kNumCliques) + " idle cliques"));
  bench::MeasureIdleCliques("host", /*spans_machines=*/false);
  bench::MeasureIdleCliques("cuda", /*spans_machines=*/false);
  bench::MeasureIdleCliques("cuda", /*spans_machines=*/true);
}
