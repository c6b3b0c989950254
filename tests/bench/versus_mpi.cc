// Compares the `host` backend with MPI, in the same processes:
//   mpirun -n 2 build/tests/bench/versus_openmpi --op all
#include <malloc.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "clients/cli/support/command_line.h"
#include "clients/cli/support/environment.h"
#include "clients/common/temporary_directory.h"
#include "tests/bench/comparison.h"

namespace coterie::bench {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20U;

constexpr size_t kMaxRanks = 64;

// The counts and offsets of packed blocks, as MPI takes them.
struct Layout {
  explicit Layout(std::span<const uint64_t> block_counts) {
    for (size_t i = 0; i < block_counts.size(); ++i) {
      counts[i] = static_cast<int>(block_counts[i]);
      offsets[i] = i == 0 ? 0 : offsets[i - 1] + counts[i - 1];
    }
  }

  std::array<int, kMaxRanks> counts;
  std::array<int, kMaxRanks> offsets;
};

void CallMpi(const cli::Workload& workload, int rank) {
  using enum cli::Operation::Id;
  const cli::Case& spec = workload.spec();
  void* in = workload.input().data;
  void* out = workload.output().data;
  const auto count = static_cast<int>(spec.count);
  MPI_Comm world = MPI_COMM_WORLD;
  switch (spec.operation.id) {
    case kAllReduce:
      MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, world);
      break;
    case kBroadcast:
      MPI_Bcast(out, count, MPI_FLOAT, 0, world);
      break;
    case kReduceScatter:
      MPI_Reduce_scatter_block(in, out, count, MPI_FLOAT, MPI_SUM, world);
      break;
    case kAllGather:
      MPI_Allgather(in, count, MPI_FLOAT, out, count, MPI_FLOAT, world);
      break;
    case kAllToAll:
      MPI_Alltoall(in, count, MPI_FLOAT, out, count, MPI_FLOAT, world);
      break;
    case kPutSignal:
      throw std::logic_error("put_signal is not compared with MPI");
    case kPermute:
    case kSendRecv:
      MPI_Sendrecv(in, count, MPI_FLOAT, (rank + 1) % spec.num_ranks, 0, out,
                   count, MPI_FLOAT,
                   (rank + spec.num_ranks - 1) % spec.num_ranks, 0, world,
                   MPI_STATUS_IGNORE);
      break;
    case kReduce:
      MPI_Reduce(in, out, count, MPI_FLOAT, MPI_SUM, 0, world);
      break;
    case kGather:
      MPI_Gather(in, count, MPI_FLOAT, out, count, MPI_FLOAT, 0, world);
      break;
    case kScatter:
      MPI_Scatter(in, count, MPI_FLOAT, out, count, MPI_FLOAT, 0, world);
      break;
    case kBarrier:
      MPI_Barrier(world);
      break;
    case kAllGatherV: {
      const Layout recv(workload.output_counts());
      MPI_Allgatherv(in, recv.counts[rank], MPI_FLOAT, out, recv.counts.data(),
                     recv.offsets.data(), MPI_FLOAT, world);
      break;
    }
    case kReduceScatterV:
      MPI_Reduce_scatter(in, out, Layout(workload.input_counts()).counts.data(),
                         MPI_FLOAT, MPI_SUM, world);
      break;
    case kAllToAllV: {
      const Layout send(workload.input_counts());
      const Layout recv(workload.output_counts());
      MPI_Alltoallv(in, send.counts.data(), send.offsets.data(), MPI_FLOAT, out,
                    recv.counts.data(), recv.offsets.data(), MPI_FLOAT, world);
    }
  }
}

Baseline LinkedMpi(int rank) {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text = {};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string version = text.data();
  return {
      .library = absl::StrContains(version, "Open MPI") ? "openmpi" : "mpich",
      .version =
          absl::StrReplaceAll(version.substr(0, version.find_first_of(",\n")),
                              {{" Version:\t", " "}}),
      .call =
          [rank](const cli::Workload& workload) { CallMpi(workload, rank); },
      .broadcasts_in_place = true};
}

// Rank 0's folder, on every rank.
std::string SharePath(const std::optional<client::TemporaryDirectory>& folder) {
  std::string path = folder ? folder->path() : "";
  path.resize(PATH_MAX);
  MPI_Bcast(path.data(), PATH_MAX, MPI_CHAR, 0, MPI_COMM_WORLD);
  return path.substr(0, path.find('\0'));
}

double MaxOverRanks(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

// MPI ends the job on its own errors. After an exception this process exits
// without MPI_Finalize, and mpirun ends the others.
int Run(const Settings& settings) {
  if (!settings.alone &&
      (settings.types.size() > 1 || settings.types[0].id != COTERIE_TYPE_F32)) {
    throw cli::UsageError("--dtype: MPI is compared on f32; add --alone");
  }
  if (std::ranges::max(settings.sizes) / sizeof(float) > INT_MAX) {
    throw cli::UsageError("--sizes: MPI's counts end below 8 GiB");
  }
  // MPI's reductions allocate in every call. This spares them the page faults.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  int num_ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &num_ranks);
  if (num_ranks < 2) throw cli::UsageError("start this with mpirun -n 2");

  std::optional<client::TemporaryDirectory> store;
  if (rank == 0) store.emplace();
  cli::PluginOptions options = settings.options;
  options["backend"] = "host";
  options["store_directory"] = SharePath(store);
  const client::Client client = cli::MakeClient(options);
  const client::Clique clique = client::MakeClique(client, num_ranks, {rank});
  const client::Communicator communicator =
      client::GetCommunicator(clique, rank);
  const auto device = client::MakeHostDevice();
  // Calls are far slower where ranks take turns on a core, or use a network.
  const bool is_slow =
      num_ranks > static_cast<int>(std::thread::hardware_concurrency()) ||
      std::string(client::Clique_GetInfo({.clique = clique.get()}).topology) !=
          "cpu";

  Compare({.client = client,
           .clique = clique,
           .communicator = communicator.get(),
           .device = *device,
           .baseline = LinkedMpi(rank),
           .max_over_ranks = MaxOverRanks,
           .max_calls_per_batch = is_slow ? 200 : 4000,
           .bytes_per_batch = 32 * kMebibyte},
          settings);
  MPI_Finalize();
  return cli::kExitSuccess;
}

int Main(int argc, char** argv) {
  cli::PrepareEnvironment();
  Settings settings = {.sizes = {8}};
  for (uint64_t size = 64; size <= 64 * kMebibyte; size *= 4)
    settings.sizes.push_back(size);
  return cli::RunCommandLine(
      argc, argv,
      {.name = "versus_mpi",
       .description = "Compare the host backend with MPI, from 8 B to 64 MiB",
       .footer = "Start it with mpirun -n 2. The ranks must share /tmp.",
       .flags = SettingsFlags(settings),
       .run = [&] { return Run(settings); }});
}

}  // namespace
}  // namespace coterie::bench

int main(int argc, char** argv) { return coterie::bench::Main(argc, argv); }
