// Compares the `peer` backend with NCCL, with ranks as threads, on cuMemAlloc
// buffers, under CUDA graph replay:
//   build/tests/bench/versus_nccl --nccl path/to/libnccl.so.2 --ranks 8
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <functional>
#include <iterator>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/command_line.h"
#include "clients/cli/environment.h"
#include "clients/cli/plugin_options.h"
#include "tests/bench/comparison.h"
#include "tests/bench/direct_nccl.h"
#include "tests/bench/scoreboard.h"

namespace coterie::bench {
namespace {

constexpr uint64_t kKibibyte = 1024;
constexpr uint64_t kMebibyte = 1024 * kKibibyte;

// A blocking NCCL call has no deadline, so SIGALRM ends a table that is stuck.
constexpr unsigned kSecondsPerTable = 60;

struct Config {
  Settings settings = {.sizes = {kKibibyte, 64 * kKibibyte, kMebibyte,
                                 16 * kMebibyte, 256 * kMebibyte}};
  std::string nccl = "libnccl.so.2";
  int ranks = 2;
  std::vector<cli::Operation> operations =
      cli::ParseChoices("all_reduce", cli::kOperations);
  std::vector<cli::ElementType> types =
      cli::ParseChoices("f32", cli::kElementTypes);
  cli::PluginOptions options = {{"timeout", "20s"}};
};

// It spins, since waking a thread takes as long as many small collectives.
class MaxOverThreads {
 public:
  explicit MaxOverThreads(int threads) : threads_(threads) {}

  double operator()(double value) {
    std::unique_lock lock(mutex_);
    const int round = round_;
    running_max_ = std::max(running_max_, value);
    if (++arrived_ == threads_) {
      arrived_ = 0;
      result_ = std::exchange(running_max_, 0);
      ++round_;
    }
    lock.unlock();
    while (round_ == round) std::this_thread::yield();
    // It cannot change before this thread has arrived again.
    return result_;
  }

 private:
  int threads_;
  std::mutex mutex_;
  int arrived_ = 0;
  double running_max_ = 0;
  double result_ = 0;
  std::atomic<int> round_ = 0;
};

void RunRank(const Config& config, const client::Clique& clique,
             const DirectNccl& nccl, MaxOverThreads& max_over_ranks, int rank) {
  const client::Communicator communicator =
      client::GetCommunicator(clique, rank);
  const auto device = client::MakeCudaDevice(
      client::Communicator_GetInfo({.communicator = communicator.get()})
          .device_ordinal);
  // Streams take hardware queues in turn. With NCCL's own streams made in
  // between, two ranks could end up in one queue.
  max_over_ranks(0);
  ncclComm_t nccl_communicator = nccl.Join(rank);
  const Contest contest = {.rank = rank,
                           .device = *device,
                           .clique = clique,
                           .communicator = communicator.get(),
                           .rival =
                               [&](const cli::Workload& workload) {
                                 nccl.Enqueue(workload, nccl_communicator,
                                              device->launch().cuda_stream);
                               },
                           .max_over_ranks = std::ref(max_over_ranks),
                           .max_calls_per_batch = 100,
                           .bytes_per_batch = 512 * kMebibyte,
                           .rewrite_inputs = !config.settings.keep_inputs};

  for (const cli::Operation& operation : config.operations) {
    for (const cli::ElementType& type : config.types) {
      alarm(kSecondsPerTable);
      cli::Case shape = {operation, type, std::nullopt, config.ranks};
      if (operation.reduces) {
        shape.reduction = cli::ParseChoice("sum", cli::kReductions);
      }
      CompareAndPrint(contest, shape, {"nccl", nccl.Version()},
                      config.settings);
    }
  }
  max_over_ranks(0);
  nccl.Leave(nccl_communicator);
}

int Run(Config& config) {
  alarm(kSecondsPerTable);
  config.options["backend"] = "peer";
  const client::Client client = cli::MakeClient(config.options);
  const DirectNccl nccl(
      config.nccl, config.ranks,
      client::Client_GetInfo({.client = client.get()}).num_devices);
  const client::Clique clique = client::MakeClique(client, config.ranks);
  MaxOverThreads max_over_ranks(config.ranks);
  std::vector<std::jthread> threads;
  threads.reserve(config.ranks);
  for (int rank = 0; rank < config.ranks; ++rank) {
    threads.emplace_back([&, rank] {
      try {
        RunRank(config, clique, nccl, max_over_ranks, rank);
      } catch (const std::exception& error) {
        // The other ranks may be inside NCCL, where nothing can reach them.
        absl::FPrintF(stderr, "versus_nccl: rank %d: %s\n", rank, error.what());
        std::_Exit(cli::kExitFailure);
      }
    });
  }
  return cli::kExitSuccess;
}

int Main(int argc, char** argv) {
  using Text = std::string_view;
  cli::PrepareEnvironment();
  const auto operations =
      cli::ParseChoices("all_reduce,all_gather", cli::kOperations);
  const auto types = cli::ParseChoices("f32,bf16", cli::kElementTypes);
  Config config;
  cli::Command command = {
      .name = "versus_nccl",
      .description =
          "Compare the peer backend with NCCL, from 1 KiB to 256 MiB",
      .flags =
          {{"--nccl", "PATH", "The library to load [libnccl.so.2]",
            [&](Text text) { config.nccl = text; }},
           {"--ranks", "N", "Threads, spread over the GPUs [2]",
            [&](Text text) { config.ranks = cli::ParseInteger(text, 2, 16); }},
           {"--op", "LIST", "all_reduce, all_gather or all [all_reduce]",
            [&](Text text) {
              config.operations = cli::ParseChoices(text, operations);
            }},
           {"--dtype", "LIST", "f32, bf16 or all [f32]",
            [&](Text text) { config.types = cli::ParseChoices(text, types); }},
           cli::AnyOptionFlag(config.options)},
      .run = [&] { return Run(config); }};
  std::ranges::move(SettingsFlags(config.settings),
                    std::back_inserter(command.flags));
  return cli::RunCommandLine(argc, argv, command);
}

}  // namespace
}  // namespace coterie::bench

int main(int argc, char** argv) { return coterie::bench::Main(argc, argv); }
