// Compares the `host` backend's f32 sum all-reduce with MPI's, in the same
// processes:
//   mpirun -n 2 build/tests/bench/versus_mpi
#include <mpi.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/match.h"
#include "clients/cli/command_line.h"
#include "clients/cli/environment.h"
#include "clients/cli/plugin_options.h"
#include "clients/common/temporary_directory.h"
#include "tests/bench/comparison.h"
#include "tests/bench/scoreboard.h"

namespace coterie::bench {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20U;

Rival LinkedMpi() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text = {};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string version = text.data();
  return {
      .library = absl::StrContains(version, "Open MPI") ? "openmpi" : "mpich",
      .version = version.substr(0, version.find_first_of(",\n"))};
}

// Rank 0's folder, on every rank.
std::string SharePath(const std::optional<client::TemporaryDirectory>& folder) {
  std::string path = folder ? folder->path() : "";
  path.resize(PATH_MAX);
  MPI_Bcast(path.data(), PATH_MAX, MPI_CHAR, 0, MPI_COMM_WORLD);
  return path.substr(0, path.find('\0'));
}

void MpiAllReduce(const cli::Workload& workload) {
  MPI_Allreduce(workload.input().data, workload.output().data,
                static_cast<int>(workload.spec().count), MPI_FLOAT, MPI_SUM,
                MPI_COMM_WORLD);
}

double MaxOverRanks(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

// MPI ends the job on its own errors. After an exception this process exits
// without MPI_Finalize, and mpirun ends the others.
int Run(const Settings& settings, cli::PluginOptions options) {
  if (std::ranges::max(settings.sizes) / sizeof(float) > INT_MAX) {
    throw cli::UsageError("--sizes: MPI's counts end below 8 GiB");
  }
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  int num_ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &num_ranks);
  if (num_ranks < 2) throw cli::UsageError("start this with mpirun -n 2");

  std::optional<client::TemporaryDirectory> store;
  if (rank == 0) store.emplace();
  options["backend"] = "host";
  options["store_directory"] = SharePath(store);
  const client::Client client = cli::MakeClient(options);
  const client::Clique clique = client::MakeClique(client, num_ranks, {rank});
  const client::Communicator communicator =
      client::GetCommunicator(clique, rank);
  const auto device = client::MakeHostDevice();

  CompareAndPrint(
      {.rank = rank,
       .device = *device,
       .clique = clique,
       .communicator = communicator.get(),
       .rival = MpiAllReduce,
       .max_over_ranks = MaxOverRanks,
       .max_calls_per_batch = 4000,
       .bytes_per_batch = 64 * kMebibyte,
       .rewrite_inputs = !settings.keep_inputs},
      {.operation = cli::ParseChoice("all_reduce", cli::kOperations),
       .type = cli::ParseChoice("f32", cli::kElementTypes),
       .reduction = cli::ParseChoice("sum", cli::kReductions),
       .num_ranks = num_ranks},
      LinkedMpi(), settings);
  MPI_Finalize();
  return cli::kExitSuccess;
}

int Main(int argc, char** argv) {
  cli::PrepareEnvironment();
  Settings settings;
  for (uint64_t size = 8; size <= 64 * kMebibyte; size *= 2) {
    settings.sizes.push_back(size);
  }
  cli::PluginOptions options;
  cli::Command command = {
      .name = "versus_mpi",
      .description =
          "Compare the host backend's all-reduce with MPI's, from "
          "8 B to 64 MiB",
      .footer = "Start it with mpirun -n 2, on one machine.",
      .flags = SettingsFlags(settings),
      .run = [&] { return Run(settings, options); }};
  command.flags.push_back(cli::AnyOptionFlag(options));
  return cli::RunCommandLine(argc, argv, command);
}

}  // namespace
}  // namespace coterie::bench

int main(int argc, char** argv) { return coterie::bench::Main(argc, argv); }
