// Times the creation of large GPU cliques through a serial store, and counts
// the store's requests and keys. `./dev bench scale` runs it, as does:
//   export LD_LIBRARY_PATH=build/tests/support/fakes
//   build/tests/bench/store_operations
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/support/command_line.h"
#include "clients/cli/support/environment.h"
#include "clients/cli/support/output.h"
#include "clients/cli/support/values.h"
#include "tests/bench/rank_runner.h"
#include "tests/bench/store_traffic.h"

namespace coterie::bench {
namespace {

constexpr int kMostRanks = 4096;
constexpr int kRanksPerMachine = 8;
constexpr std::chrono::microseconds kServiceTime{50};

const char* NameOfStore(bool has_get) {
  return has_get ? "blocking" : "polled";
}

// From version 6.17 on, Linux sizes a process's table of futexes for its cores.
// The threads of all the emulated processes would crowd each other in that
// table, as real processes do not. An older Linux has one large table, and
// refuses.
void EnlargeFutexTable() {
  constexpr int kFutexHash = 78;     // PR_FUTEX_HASH
  constexpr uint64_t kSetSlots = 1;  // PR_FUTEX_HASH_SET_SLOTS
  prctl(kFutexHash, kSetSlots, uint64_t{4} * kMostRanks, uint64_t{0},
        uint64_t{0});
}

void PrintCreation(int num_ranks, bool has_get) {
  EnlargeFutexTable();
  const auto [traffic, seconds] =
      MeasureCreation({.num_ranks = num_ranks,
                       .processes_per_machine = kRanksPerMachine,
                       .store_has_get = has_get,
                       .service_time = kServiceTime});
  const auto per_rank = [&](int64_t count) {
    return static_cast<double>(count) / num_ranks;
  };
  const std::chrono::duration<double> busy = traffic.requests() * kServiceTime;
  cli::PrintLine(absl::StrFormat(
      "%-8s %6d %8.2f %11.2f %7d %9.1f %8.1f %11s %5d", NameOfStore(has_get),
      num_ranks, seconds, busy.count(), traffic.rounds,
      per_rank(traffic.requests()), per_rank(traffic.waits),
      cli::FormatBytes(per_rank(traffic.bytes_read)), traffic.keys));
}

void PrintWaitingRates() {
  std::array<double, 4> rates = {};
  RunAsThreads(rates.size(),
               [&](int i) { rates[i] = MeasureWaitingRate(i % 2, i >= 2); });
  cli::PrintLine(absl::StrFormat(
      "Requests a second of a rank that waits (at most 25): %.1f %s, %.1f %s",
      std::max(rates[0], rates[1]), NameOfStore(false),
      std::max(rates[2], rates[3]), NameOfStore(true)));
}

int Run(const std::vector<int>& sizes) {
  cli::PrintLine(absl::StrFormat(
      "Creating a cuda clique through a serial store of %d us a request (at "
      "most 5 s at 1024 ranks,\nand 4 keys left). The ranks are threads, on "
      "emulated machines of %d. Requests, misses and\nbytes are for each rank.",
      kServiceTime.count(), kRanksPerMachine));
  cli::PrintLine(
      "store     ranks  seconds  store busy  rounds  requests   misses  bytes "
      "read  keys");
  // Each in a process of its own, so that no row's clean-up slows the next.
  for (const bool has_get : {true, false}) {
    for (const int num_ranks : sizes)
      RunAsProcesses(1, [&](int) { PrintCreation(num_ranks, has_get); });
  }
  RunAsProcesses(1, [](int) { PrintWaitingRates(); });
  return cli::kExitSuccess;
}

int Main(int argc, char** argv) {
  cli::PrepareEnvironment();
  cli::SetDefaultVariable("FAKE_CUDA_DEVICES",
                          std::to_string(kRanksPerMachine));
  std::vector<int> sizes = {32, 128, 256, 512, 1024};
  const auto parse_sizes = [&](std::string_view text) {
    sizes.clear();
    for (const std::string& item : cli::ParseList(text))
      sizes.push_back(cli::ParseInteger(item, 2, kMostRanks));
  };
  return cli::RunCommandLine(
      argc, argv,
      {.name = "store_operations",
       .description = "Time and count the store requests that create a clique",
       .footer = "LD_LIBRARY_PATH must lead to the fake GPU and NCCL.",
       .flags = {{"--ranks", "LIST", "The cliques' sizes [32,128,256,512,1024]",
                  parse_sizes}},
       .run = [&] { return Run(sizes); }});
}

}  // namespace
}  // namespace coterie::bench

int main(int argc, char** argv) { return coterie::bench::Main(argc, argv); }
