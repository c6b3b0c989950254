// Ranks as processes, started by the command itself or by a launcher.
#include <csignal>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/clients/cli/matchers.h"
#include "tests/clients/cli/process.h"

namespace coterie::cli {
namespace {

using ::testing::ElementsAre;

class ProcessesTest : public testing::Test {
 protected:
  Process Start(const std::string& flags, Variables variables = {}) const {
    variables["TMPDIR"] = temporary_root_.path();
    return Process(CoterieArguments("bench --backend host -e 8 " + flags),
                   std::move(variables));
  }

  bool LeftNoFiles() const {
    return std::filesystem::is_empty(temporary_root_.path());
  }

  // Starts two ranks as a launcher would, each with its number in `rank_name`.
  void ExpectAJobOfTwo(const std::string& rank_name, Variables variables) {
    variables[rank_name] = "1";
    Process second = Start("--json", variables);
    variables[rank_name] = "0";
    const Outcome first = Start("--json", variables).Wait();
    EXPECT_THAT(first, Succeeded());
    EXPECT_THAT(Column<int>(first, "ranks"), ElementsAre(2));
    EXPECT_THAT(Column<std::string>(first, "launch"), ElementsAre("processes"));
    EXPECT_THAT(second.Wait(), testing::FieldsAre(0, "", ""));
    EXPECT_TRUE(LeftNoFiles());
  }

 private:
  client::TemporaryDirectory temporary_root_;
};

TEST_F(ProcessesTest, StartsItsOwnAndCleansUp) {
  const Outcome outcome =
      Start("--launch processes --ranks 3 --op all --json").Wait();
  EXPECT_THAT(outcome, Succeeded());
  EXPECT_EQ(Column<int>(outcome, "ranks"), std::vector<int>(14, 3));
  EXPECT_TRUE(LeftNoFiles());
}

TEST_F(ProcessesTest, ADeadRankEndsTheOthers) {
  const Outcome outcome =
      Start("--launch processes --ranks 3", WithFault("die")).Wait();
  EXPECT_THAT(outcome, Exited(1, "rank 1"));
  EXPECT_TRUE(LeftNoFiles());
}

TEST_F(ProcessesTest, NoRankOutlivesTheCommand) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    Process endless = Start("--launch processes --op all -d all -n 100000000");
    endless.AwaitOutput("# Coterie");
    endless.Signal(signal);
    EXPECT_EQ(endless.Wait().status, -signal);
    EXPECT_EQ(LeftNoFiles(), signal != SIGKILL);
  }
  EXPECT_THAT(Start("--launch processes").Wait(), Succeeded());
  EXPECT_TRUE(LeftNoFiles());
}

TEST_F(ProcessesTest, ALaterJobRemovesWhatAKilledOneLeft) {
  const auto start = [&](const std::string& rank) {
    return Start("--op all -d all -n 100000000", {{"SLURM_PROCID", rank},
                                                  {"SLURM_NTASKS", "2"},
                                                  {"SLURM_JOB_ID", "100"}});
  };
  Process first = start("0");
  Process second = start("1");
  first.AwaitOutput("# Coterie");
  // Neither may live to notice the other's death, and clean up.
  for (const int signal : {SIGSTOP, SIGKILL}) {
    first.Signal(signal);
    second.Signal(signal);
  }
  first.Wait();
  second.Wait();
  ASSERT_FALSE(LeftNoFiles());
  ExpectAJobOfTwo("SLURM_PROCID",
                  {{"SLURM_NTASKS", "2"}, {"SLURM_JOB_ID", "101"}});
}

TEST_F(ProcessesTest, ReadsOpenMpisVariables) {
  ExpectAJobOfTwo("OMPI_COMM_WORLD_RANK",
                  {{"OMPI_COMM_WORLD_SIZE", "2"}, {"PMIX_NAMESPACE", "a/b@1"}});
}

TEST_F(ProcessesTest, ReadsMpichsVariables) {
  ExpectAJobOfTwo("PMI_RANK", {{"PMI_SIZE", "2"}});
}

TEST_F(ProcessesTest, ReadsSrunsVariables) {
  ExpectAJobOfTwo("SLURM_PROCID", {{"SLURM_NTASKS", "2"},
                                   {"SLURM_STEP_ID", "0"},
                                   {"ENVIRONMENT", "BATCH"}});
}

TEST_F(ProcessesTest, PrefersTorchrunToTheSrunAroundIt) {
  ExpectAJobOfTwo(
      "RANK",
      {{"WORLD_SIZE", "2"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "1"}});
}

TEST_F(ProcessesTest, StartsItsOwnRanksWhenAloneInAJob) {
  const std::vector<std::pair<std::string, Variables>> situations = {
      {"",
       {{"SLURM_PROCID", "0"},
        {"SLURM_NTASKS", "8"},
        {"ENVIRONMENT", "BATCH"}}},
      {"--launch processes", {{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "1"}}},
      {"--launch threads", {{"RANK", "5"}, {"WORLD_SIZE", "8"}}}};
  for (const auto& [flags, variables] : situations) {
    const Outcome outcome =
        Start(flags + " --ranks 3 --json", variables).Wait();
    EXPECT_THAT(Column<int>(outcome, "ranks"), ElementsAre(3)) << outcome.err;
  }
}

TEST_F(ProcessesTest, RanksOfDifferentJobsDoNotMeet) {
  const auto start = [&](const std::string& rank, const std::string& job) {
    return Start(
        "--timeout 500ms",
        {{"SLURM_PROCID", rank}, {"SLURM_NTASKS", "2"}, {"SLURM_JOB_ID", job}});
  };
  Process other = start("1", "100");
  EXPECT_THAT(start("0", "101").Wait(), Exited(1, "rank 1"));
  EXPECT_THAT(other.Wait(), Exited(1, "rank 0"));
}

TEST_F(ProcessesTest, RefusesAJobThatCannotWork) {
  EXPECT_THAT(Start("", {{"RANK", "2"}, {"WORLD_SIZE", "2"}}).Wait(),
              Exited(2, "RANK: cannot use \"2\""));
  EXPECT_THAT(Start("--ranks 3", {{"RANK", "0"}, {"WORLD_SIZE", "2"}}).Wait(),
              Exited(2, "torchrun started 2 processes"));
  EXPECT_THAT(
      Start("", {{"RANK", "0"}, {"WORLD_SIZE", "4"}, {"LOCAL_WORLD_SIZE", "2"}})
          .Wait(),
      Exited(2, "store_directory"));
}

// In each job one rank stays away, and the other must not find a stand-in.
void ExpectJobsStayApart(const std::vector<std::string>& launcher,
                         const std::string& rank_variable,
                         const std::string& source) {
  const client::TemporaryDirectory store;
  const auto start = [&](const std::string& rank) {
    std::vector<std::string> arguments = launcher;
    arguments.insert(arguments.end(),
                     {"-n", "2", "sh", "-c",
                      "test $" + rank_variable + " != $0 || \"$@\"", rank});
    for (const std::string& word :
         CoterieArguments("bench --backend host -e 8"))
      arguments.push_back(word);
    Variables variables = ForMpirun();
    variables["COTERIE_STORE_DIRECTORY"] = store.path();
    variables["COTERIE_TIMEOUT"] = "1s";
    return Process(arguments, variables);
  };
  Process other = start("1");
  EXPECT_THAT(start("0").Wait().err,
              testing::AllOf(testing::HasSubstr("rank 1 did not arrive"),
                             testing::HasSubstr("from " + source)));
  EXPECT_THAT(other.Wait().err, testing::HasSubstr("rank 0 did not arrive"));
  EXPECT_TRUE(std::filesystem::is_empty(store.path()));
}

TEST(Mpirun, JobsOfOpenMpiStayApart) {
  if (!std::filesystem::exists(OPEN_MPI_PATH))
    GTEST_SKIP() << "Open MPI's mpirun was not found";
  ExpectJobsStayApart({OPEN_MPI_PATH}, "OMPI_COMM_WORLD_RANK", "Open MPI");
}

TEST(Mpirun, JobsOfMpichStayApartAndEachHasOneIdOnAllMachines) {
  if (!std::filesystem::exists(HYDRA_PATH))
    GTEST_SKIP() << "MPICH's mpiexec.hydra was not found";
  // Hydra takes the two names for two machines, and starts a proxy for each.
  std::vector<std::string> arguments = {
      HYDRA_PATH, "-launcher",          "fork", "-iface", "lo",
      "-hosts",   "localhost,127.0.0.1"};
  ExpectJobsStayApart(arguments, "PMI_RANK", "MPICH");

  const client::TemporaryDirectory store;
  arguments.insert(arguments.end(), {"-n", "2"});
  for (const std::string& word : CoterieArguments("bench --backend host -e 8"))
    arguments.push_back(word);
  EXPECT_THAT(
      Process(arguments, {{"COTERIE_STORE_DIRECTORY", store.path()}}).Wait(),
      Succeeded());
}

TEST(Mpirun, StartsAJobWithNoFurtherFlags) {
  if (!std::filesystem::exists(MPIRUN_PATH)) {
    GTEST_SKIP() << "mpirun was not found";
  }
  std::vector<std::string> arguments =
      CoterieArguments("bench --backend host -e 8 --json");
  arguments.insert(arguments.begin(), {MPIRUN_PATH, "-n", "2"});
  const client::TemporaryDirectory store;
  Variables variables = ForMpirun();
  // With a folder of the user's, the plugin and not the command names the job.
  for (const std::string& folder : {std::string(), store.path()}) {
    variables["COTERIE_STORE_DIRECTORY"] = folder;
    const Outcome outcome = Process(arguments, variables).Wait();
    ASSERT_THAT(outcome, Succeeded());
    EXPECT_THAT(Column<std::string>(outcome, "launch"),
                ElementsAre("processes"));
  }
}

}  // namespace
}  // namespace coterie::cli
