// A program that is linked against NCCL, and knows nothing of Coterie:
//   nccl_client threads|processes|machines|one-thread RANKS [SCENARIO...]
// With `machines`, each process passes for a machine of its own.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "tests/clients/nccl/rank.h"

namespace coterie::nccl_client {
namespace {

struct Job {
  int num_ranks;
  std::vector<std::string> scenarios;
  SharedState& shared;
};

void RunScenarios(const Job& job, int number) {
  Scenarios known = CallScenarios();
  known.merge(CommunicatorScenarios());
  known.merge(FailureScenarios());
  Rank rank(number, job.num_ranks, job.shared);
  EXPECT(!job.scenarios.empty());
  for (const std::string& name : job.scenarios) {
    EXPECT(known.contains(name));
    known[name](rank);
  }
}

int RunThreads(const Job& job) {
  std::vector<std::jthread> threads(job.num_ranks);
  for (int rank = 0; rank < job.num_ranks; ++rank)
    threads[rank] = std::jthread(RunScenarios, job, rank);
  return 0;
}

int RunOneThread(const Job& job) {
  std::vector<std::unique_ptr<Rank>> ranks(job.num_ranks);
  for (int rank = 0; rank < job.num_ranks; ++rank)
    ranks[rank] = std::make_unique<Rank>(rank, job.num_ranks, job.shared);
  DriveAllRanks(ranks, std::ranges::count(job.scenarios, "split") != 0);
  return 0;
}

// Returns at the first rank that fails, which ends the others. A scenario may
// kill a rank on purpose.
int RunProcesses(const Job& job, bool are_machines) {
  for (int rank = 0; rank < job.num_ranks; ++rank) {
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (are_machines) {
      const char* const start = std::getenv("COTERIE_MACHINE_NAME");
      const std::string name = "machine-" + std::to_string(rank);
      setenv("NCCL_HOSTID", name.c_str(), 1);
      setenv("COTERIE_MACHINE_NAME", ((start ? start : "") + name).c_str(), 1);
    }
    RunScenarios(job, rank);
    return 0;
  }
  const bool kills = std::ranges::count(job.scenarios, "death") != 0;
  for (int status = 0; wait(&status) > 0;) {
    if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
      return WEXITSTATUS(status);
    if (WIFSIGNALED(status) && !(kills && WTERMSIG(status) == SIGKILL))
      return 128 + WTERMSIG(status);
  }
  return 0;
}

int Main(const std::vector<std::string>& words) {
  EXPECT(words.size() >= 3);
  void* const shared =
      mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const Job job = {std::stoi(words[2]),
                   {words.begin() + 3, words.end()},
                   *new (shared) SharedState()};
  if (words[1] == "threads") return RunThreads(job);
  if (words[1] == "one-thread") return RunOneThread(job);
  EXPECT(words[1] == "processes" || words[1] == "machines");
  return RunProcesses(job, words[1] == "machines");
}

}  // namespace
}  // namespace coterie::nccl_client

int main(int argc, char** argv) {
  return coterie::nccl_client::Main({argv, argv + argc});
}
