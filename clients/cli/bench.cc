// Decides where the ranks live, and forms their clique.
#include "clients/cli/bench.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clients/cli/bench_config.h"
#include "clients/cli/bench_run.h"
#include "clients/cli/child_processes.h"
#include "clients/cli/environment.h"
#include "clients/cli/launcher.h"
#include "clients/cli/store_directory.h"
#include "clients/common/api.h"

namespace coterie::cli {
namespace {

constexpr const char* kFooter =
    R"(A flag that is left out takes its variable, such as COTERIE_MAX_BYTES.
The exit status is 1 after a wrong result or a failure, and 2 after bad usage.

Examples:
  coterie bench --backend host --ranks 3 --op all --max-bytes 1M
  coterie bench --dtype bf16 --min-bytes 1K --graph --json
  mpirun -n 2 coterie bench)";

// Host memory is promised first and found later, so too large a run would end
// with a process killed. A GPU refuses the allocation itself.
void RefuseIfBeyondMemory(const client::Client& client,
                          const std::vector<Sweep>& sweeps, int local_ranks) {
  const auto info = client::Client_GetInfo({.client = client.get()});
  if (std::string_view(info.backend) != "host") return;
  const auto buffer = static_cast<double>(LargestBuffer(sweeps));
  const double needed = 2 * buffer * local_ranks;
  const auto available = static_cast<double>(AvailableMemory());
  if (needed <= available) return;
  throw UsageError(absl::StrCat(
      "two buffers of ", FormatBytes(buffer), " for each of ", local_ranks,
      " ranks need ", FormatBytes(needed), " of memory, but ",
      FormatBytes(available), " is available; lower --max-bytes or --ranks"));
}

int DefaultRanks(const client::Client& client) {
  const auto info = client::Client_GetInfo({.client = client.get()});
  // NCCL refuses ranks that share a GPU.
  const int least = std::string_view(info.backend) == "nccl" ? 1 : 2;
  return std::max(info.num_devices, least);
}

int StartOwnRanks(const BenchConfig& config, char** argv) {
  if (config.ranks > kMaxOwnRanks) {
    throw UsageError(absl::StrCat(
        "--ranks: expected at most ", kMaxOwnRanks,
        "; for more, start the ranks with mpirun, torchrun or srun"));
  }
  // Also with processes, so that a mistake is reported once, before any starts.
  const client::Client client = MakeClient(config.options);
  const int num_ranks = config.ranks.value_or(DefaultRanks(client));
  const std::vector<Sweep> sweeps = PlanSweeps(config, num_ranks);
  RefuseIfBeyondMemory(client, sweeps, num_ranks);
  if (config.launch == Launch::kProcesses) {
    return RunRanksAsProcesses(num_ranks, argv);
  }
  const client::Clique clique = client::MakeClique(client, num_ranks);
  return RunLocalRanks({config, sweeps, client, clique, Launch::kThreads});
}

client::Clique JoinClique(const client::Client& client, const Job& job) {
  const Coterie_CliqueKey key = {
      .struct_size = Coterie_CliqueKey_STRUCT_SIZE,
      .num_devices = static_cast<size_t>(job.num_ranks)};
  const int device =
      job.local_rank %
      client::Client_GetInfo({.client = client.get()}).num_devices;
  return client::Clique(client::Clique_Create({.client = client.get(),
                                               .key = &key,
                                               .local_ranks = &job.rank,
                                               .num_local_ranks = 1,
                                               .device_ordinals = &device})
                            .clique);
}

int RunAsRankOf(const Job& job, const BenchConfig& config) {
  if (config.ranks && *config.ranks != job.num_ranks) {
    throw UsageError(absl::StrCat("--ranks is ", *config.ranks, ", but ",
                                  job.launcher, " started ", job.num_ranks,
                                  " processes"));
  }
  const std::vector<Sweep> sweeps = PlanSweeps(config, job.num_ranks);
  PluginOptions options = config.options;
  std::function<void()> remove_store;
  if (!options.contains("store_directory") &&
      !GetVariable("COTERIE_STORE_DIRECTORY")) {
    if (job.spans_machines()) {
      throw UsageError(
          "this job spans machines; name a folder that they all share with "
          "--option store_directory=PATH");
    }
    const std::filesystem::path store = JobDirectory(job.id);
    options["store_directory"] = store;
    // Any later, and it could take the files of the job's next command.
    remove_store = [store] { RemoveDirectory(store); };
  }
  try {
    const client::Client client = MakeClient(options);
    RefuseIfBeyondMemory(client, sweeps, job.num_local_ranks);
    const client::Clique clique = JoinClique(client, job);
    return RunLocalRanks(
        {config, sweeps, client, clique, Launch::kProcesses, remove_store});
  } catch (const client::Error& error) {
    throw client::Error(error.code(),
                        absl::StrCat("rank ", job.rank, ": ", error.what()));
  }
}

int RunBench(const BenchConfig& config, char** argv) {
  const std::optional<Job> job =
      config.launch == Launch::kThreads ? std::nullopt : FindJob();
  // A job of one process, such as a shell under srun, may start its own ranks.
  if (!job || (job->num_ranks == 1 && config.ranks > 1)) {
    return StartOwnRanks(config, argv);
  }
  return RunAsRankOf(*job, config);
}

}  // namespace

Command BenchCommand(char** argv) {
  const auto config = std::make_shared<BenchConfig>();
  return {.name = "bench",
          .description = "Check and time collectives over a range of sizes",
          .footer = kFooter,
          .flags = BenchFlags(*config),
          .run = [config, argv] { return RunBench(*config, argv); }};
}

}  // namespace coterie::cli
