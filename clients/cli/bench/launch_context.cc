// Chooses among threads, child processes and a launcher's job.
#include "clients/cli/bench/launch_context.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "clients/cli/bench/child_processes.h"
#include "clients/cli/bench/launcher.h"
#include "clients/cli/support/environment.h"
#include "clients/common/temporary_directory.h"

namespace coterie::cli {
namespace {

using Body = std::function<int(const LaunchContext&)>;

// Linux overcommits memory, so a run that is too large would be killed later,
// and not refused. A GPU refuses the allocation itself.
void RefuseIfBeyondMemory(const client::Client& client,
                          const BenchConfig& config, int num_ranks,
                          int local_ranks) {
  const auto buffer =
      static_cast<double>(LargestBuffer(PlanSweeps(config, num_ranks)));
  const auto info = client::Client_GetInfo({.client = client.get()});
  if (std::string_view(info.backend) != "host") return;
  const int num_buffers =
      (2 * config.buffer_pairs) + (config.rewrites_inputs ? 1 : 0);
  const double needed = num_buffers * buffer * local_ranks;
  const auto available = static_cast<double>(AvailableMemory());
  if (needed <= available) return;
  throw UsageError(absl::StrCat(
      num_buffers, " buffers of ", FormatBytes(buffer), " for each of ",
      local_ranks, " ranks need ", FormatBytes(needed), " of memory, but ",
      FormatBytes(available), " is available; lower --max-bytes or --ranks"));
}

int DefaultRanks(const client::Client& client) {
  const auto info = client::Client_GetInfo({.client = client.get()});
  // NCCL refuses ranks that share a GPU.
  const int least = std::string_view(info.backend) == "nccl" ? 1 : 2;
  return std::max(info.num_devices, least);
}

bool HasAGpuForEachRank(const client::Client& client, int num_ranks) {
  // On `host` there is one device.
  return num_ranks > 1 &&
         num_ranks <=
             client::Client_GetInfo({.client = client.get()}).num_devices;
}

int StartOwnRanks(const BenchConfig& config, char** argv, const Body& body) {
  if (config.ranks > kMaxOwnRanks) {
    throw UsageError(absl::StrCat(
        "--ranks: expected at most ", kMaxOwnRanks,
        "; for more, start the ranks with mpirun, torchrun or srun"));
  }
  // The client is created even when the ranks will be processes, so that a bad
  // option is reported once, before any process starts.
  const client::Client client = MakeClient(config.options);
  const int num_ranks = config.ranks.value_or(DefaultRanks(client));
  RefuseIfBeyondMemory(client, config, num_ranks, num_ranks);
  const bool uses_processes =
      config.launch
          ? config.launch == Launch::kProcesses
          : config.prefers_processes && HasAGpuForEachRank(client, num_ranks);
  if (uses_processes) return RunRanksAsProcesses(num_ranks, argv);
  return body({num_ranks, Launch::kThreads, config.options, client,
               [&](const client::Client& owner, int64_t id) {
                 return client::MakeClique(owner, num_ranks, {}, id);
               }});
}

client::Clique JoinClique(const client::Client& client, const Job& job,
                          int64_t id) {
  const Coterie_CliqueKey key = {
      .struct_size = Coterie_CliqueKey_STRUCT_SIZE,
      .num_devices = static_cast<size_t>(job.num_ranks),
      .communication_id = id};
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

int RunAsRankOf(const Job& job, const BenchConfig& config, const Body& body) {
  if (config.ranks && *config.ranks != job.num_ranks) {
    throw UsageError(absl::StrCat("--ranks is ", *config.ranks, ", but ",
                                  job.launcher, " started ", job.num_ranks,
                                  " processes"));
  }
  PluginOptions options = config.options;
  const bool has_store = options.contains("store_directory") ||
                         GetVariable("COTERIE_STORE_DIRECTORY");
  const bool uses_pmix =
      !has_store && job.spans_machines() && GetVariable("PMIX_RANK");
  if (!has_store && !uses_pmix) {
    if (job.spans_machines()) {
      throw UsageError(
          "this job spans machines, and its launcher offers no PMIx; name a "
          "folder that they all share with "
          "--option store_directory=PATH");
    }
    // The plugin makes a private subfolder there, and removes it at the end.
    options["store_directory"] = client::TemporaryRoot();
    // Unlike the plugin, the command also tells apart jobs that were started by
    // hand with torchrun's variables.
    if (!GetVariable("COTERIE_JOB_ID")) options.try_emplace("job_id", job.id);
  }
  try {
    const client::Client client = MakeClient(options);
    RefuseIfBeyondMemory(client, config, job.num_ranks, job.num_local_ranks);
    return body({job.num_ranks, Launch::kProcesses, options, client,
                 [&](const client::Client& owner, int64_t id) {
                   if (!uses_pmix) return JoinClique(owner, job, id);
                   return client::Clique(
                       client::Clique_CreateForJob(
                           {.client = owner.get(), .communication_id = id})
                           .clique);
                 },
                 job.rank, job.command});
  } catch (const client::Error& error) {
    throw client::Error(error.code(),
                        absl::StrCat("rank ", job.rank, ": ", error.what()));
  }
}

}  // namespace

int LaunchRanks(const BenchConfig& config, char** argv, const Body& body) {
  const std::optional<Job> job =
      config.launch == Launch::kThreads ? std::nullopt : FindJob();
  // A job of one process, such as a shell under srun, may start its own ranks.
  if (!job || (job->num_ranks == 1 && config.ranks > 1)) {
    return StartOwnRanks(config, argv, body);
  }
  return RunAsRankOf(*job, config, body);
}

}  // namespace coterie::cli
