// Which ranks belong to one job, given the variables that launchers set. A
// client reads them when it is made, so each "process" here is a client.
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <list>
#include <sstream>
#include <string>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/map_store.h"
#include "tests/support/require.h"
#include "tests/support/scoped_variable.h"

namespace coterie::test {
namespace {

// `variables` holds NAME=VALUE words. A later word replaces an earlier one.
client::Client ClientUnder(const std::string& variables,
                           const client::Options& options,
                           const Coterie_Store* store) {
  std::list<std::string> names;
  std::list<ScopedVariable> set;
  std::istringstream words(variables);
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    set.emplace_front(names.emplace_back(word, 0, equals).c_str(),
                      word.substr(equals + 1).c_str());
  }
  return HostClient(options, store);
}

const std::string kStep = "SLURM_JOB_ID=41 SLURM_STEP_ID=0 SLURM_NTASKS=2 ";
const std::string kAgent =
    "TORCHELASTIC_RUN_ID=none MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 "
    "TORCHELASTIC_RESTART_COUNT=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 "
    "GROUP_WORLD_SIZE=1 ";
const std::string kAgents =
    kAgent + "MASTER_ADDR=node0 LOCAL_WORLD_SIZE=1 GROUP_WORLD_SIZE=2 ";
const std::string kOpenMpi4 =
    "OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=1221328897 "
    "OMPI_MCA_ess_base_jobid=1221328897 "
    "OMPI_MCA_orte_precondition_transports=3f80-548e ";
const std::string kOpenMpi5 =
    "OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=prterun-node0-5776@1 ";

// The variables of one process, and what differs in another.
struct Launches {
  std::string first;
  std::string change;
};

TEST(JobIdentity, JobsThatShareAStoreGetTheirOwnSums) {
  const std::vector<Launches> pairs = {
      {kStep, "SLURM_JOB_ID=42"},
      {kStep, "SLURM_STEP_ID=1"},
      {kStep, "SLURM_RESTART_COUNT=1"},
      {"SLURM_JOB_ID=41", "SLURM_JOB_ID=42"},
      {kStep + "SLURM_NTASKS=1", "SLURM_JOB_ID=42"},
      {kAgent, "TORCHELASTIC_RUN_ID=other"},
      {kAgent, "TORCHELASTIC_RESTART_COUNT=1"},
      {kAgent, "MASTER_PORT=29501"},
      {kStep + kAgent, "SLURM_JOB_ID=42"},
      {kAgents, "MASTER_ADDR=node7"},
      {kStep + kOpenMpi4, "OMPI_MCA_orte_precondition_transports=1111-2222"},
      {kStep + kOpenMpi5, "PMIX_NAMESPACE=prterun-node0-5777@1"},
      {kStep + "COTERIE_JOB_ID=a/b", "COTERIE_JOB_ID=a.b"},
      {"", "COTERIE_JOB_ID=b"}};
  for (const auto& [first, change] : pairs) {
    for (const bool is_folder : {true, false}) {
      SCOPED_TRACE(Cat(first, "| ", change, is_folder ? " in a folder" : ""));
      const client::TemporaryDirectory folder;
      const MapStore store({});
      const auto make = [&](const std::string& variables) {
        return ClientUnder(variables, {{"store_directory", folder.path()}},
                           is_folder ? nullptr : store.callbacks());
      };
      const std::array jobs = {make(first), make(Cat(first, " ", change))};
      std::array<int32_t, 4> values = {1, 200, 100, 2};
      InParallel(4, [&](int i) {
        const int rank = i % 2;
        const client::Clique clique =
            client::MakeClique(jobs[i == 1 || i == 2 ? 1 : 0], 2, {rank});
        StartSum(client::GetCommunicator(clique, rank), &values[i]);
      });
      EXPECT_EQ(values, (std::array{3, 300, 300, 3}));
    }
  }
}

TEST(JobIdentity, TheRanksOfOneJobMeetHoweverLaunchersNest) {
  const std::vector<Launches> pairs = {
      // A step for each rank, and a batch script beside a step.
      {kStep + "SLURM_NTASKS=1", "SLURM_STEP_ID=1"},
      {kStep + "SLURM_STEP_NUM_TASKS=1", "SLURM_STEP_ID=1"},
      {"SLURM_JOB_ID=41 SLURM_NTASKS=2", "SLURM_STEP_ID=0 SLURM_NTASKS=1"},
      {kStep, "SLURM_RESTART_COUNT=0"},
      // Agents count restarts separately, and may be in any step or job.
      {kAgents, "TORCHELASTIC_RESTART_COUNT=2"},
      {kStep + kAgents, "SLURM_JOB_ID=42 SLURM_STEP_ID=3"},
      {kOpenMpi5 + kAgents, "PMIX_NAMESPACE=other"},
      // mpirun reaches other machines through a step, or through ssh.
      {"SLURM_JOB_ID=41 " + kOpenMpi4, kStep},
      {kOpenMpi5, kStep},
      {"SLURM_JOB_ID=41 PMI_SIZE=2 MPI_LOCALNRANKS=1", kStep},
      // A launcher for each rank.
      {kOpenMpi5 + "OMPI_COMM_WORLD_SIZE=1", "PMIX_NAMESPACE=other"},
      {kStep + kAgent + "WORLD_SIZE=1", "TORCHELASTIC_RUN_ID=other"},
      // Started by hand.
      {"WORLD_SIZE=2 MASTER_ADDR=localhost", "MASTER_ADDR=node0"},
      {kStep + "COTERIE_JOB_ID=mine", kAgent + "SLURM_JOB_ID=42"}};
  for (const auto& [first, change] : pairs) {
    SCOPED_TRACE(Cat(first, "| ", change));
    const MapStore store({});
    const client::Options options = {{"timeout", "30s"}};
    const client::Client a = ClientUnder(first, options, store.callbacks());
    const client::Client b =
        ClientUnder(Cat(first, " ", change), options, store.callbacks());
    EXPECT_NO_THROW(RequireCliqueOf({&a, &b}));
  }
}

TEST(JobIdentity, ACliqueMaySpanSteps) {
  const MapStore store({});
  const client::Options options = {{"timeout", "30s"}};
  const client::Client a = ClientUnder(kStep, options, store.callbacks());
  const client::Client b =
      ClientUnder(kStep + "SLURM_STEP_ID=1", options, store.callbacks());
  RequireCliqueOf({&a, &a, &b, &b});

  // Rank 1 has been restarted in a step of its own.
  const std::array<uint64_t, 2> incarnations = {7, 9};
  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = 2,
                                 .incarnations = incarnations.data(),
                                 .num_incarnations = incarnations.size()};
  InParallel(2, [&](int32_t rank) {
    const client::Clique clique(
        client::Clique_Create({.client = (rank == 0 ? a : b).get(),
                               .key = &key,
                               .local_ranks = &rank,
                               .num_local_ranks = 1})
            .clique);
    RequireSums(clique, rank);
  });
}

TEST(JobIdentity, ARankThatWaitsInVainShowsItsJobAndTheSource) {
  const std::vector<std::vector<std::string>> cases = {
      {kStep, "\"SLURM_JOB_ID=41 SLURM_STEP_ID=0\", from Slurm", "job_id"},
      {kAgents, "MASTER_ADDR=node0", "from torchrun"},
      {kOpenMpi5, "prterun-node0-5776@1", "from Open MPI"},
      {"COTERIE_JOB_ID=mine", "\"mine\", from the option job_id"},
      {"SLURM_JOB_ID=", "no job id"}};
  for (const std::vector<std::string>& each : cases) {
    const MapStore store({});
    const client::Client client =
        ClientUnder(each[0], {{"timeout", "10ms"}}, store.callbacks());
    RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                              {each.begin() + 1, each.end()},
                              [&] { client::MakeClique(client, 2, {0}); }),
                 {1});
  }
}

}  // namespace
}  // namespace coterie::test
