// Four processes sum in a loop. One is killed; the other three learn which,
// form a clique without it, and go on.
#include <sys/wait.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "clients/examples/workers.h"
#include "coterie/coterie.hpp"

namespace {

namespace client = coterie::client;

constexpr int kNumWorkers = 4;
constexpr int kNumSteps = 6;
constexpr int kVictim = 2;
constexpr int kFatalStep = 4;

// Each worker adds to its own decimal digit, so a sum shows who took part.
constexpr int64_t kDigits[kNumWorkers] = {1000, 100, 10, 1};

void Require(bool condition, const char* problem) {
  if (!condition) throw std::runtime_error(problem);
}

int64_t Combine(const client::Clique& clique, Coterie_Reduction reduction,
                int64_t value) {
  client::AllReduce(client::GetCommunicator(clique), {&value, 1}, {&value, 1},
                    reduction);
  return value;
}

void Work(int worker, const std::string& store) {
  const client::Client client = client::MakeClient(
      {{"backend", "host"}, {"store_directory", store}, {"timeout", "30s"}});
  client::Clique clique = client::MakeClique(client, kNumWorkers, {worker});
  bool has_regrouped = false;

  for (int64_t step = 1; step <= kNumSteps;) {
    if (worker == kVictim && step == kFatalStep) std::raise(SIGKILL);
    try {
      const int64_t sum =
          Combine(clique, COTERIE_REDUCTION_SUM, step * kDigits[worker]);
      if (worker == 0) std::printf("step %ld: the sum is %ld\n", step, sum);
      Require(sum == step * (has_regrouped ? 1101 : 1111), "a wrong sum");
      ++step;
    } catch (const client::Error& error) {
      std::printf("worker %d: %s\n", worker, error.what());
      Require(!has_regrouped, "a second failure");
      Require(error.ranks_at_fault() == std::vector{kVictim}, "wrong blame");
      clique = client::Regroup(clique, error.ranks_at_fault());
      has_regrouped = true;
      // A call may fail on one rank and succeed on another, so the survivors
      // agree on where to resume.
      step = Combine(clique, COTERIE_REDUCTION_MIN, step);
    }
  }
  Require(has_regrouped, "the death went unnoticed");
}

bool EndedAsPlanned(int worker, int status) {
  return worker == kVictim ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL
                           : status == 0;
}

}  // namespace

int main() {
  const std::vector<int> statuses =
      coterie::example::RunWorkers(kNumWorkers, Work);
  for (int worker = 0; worker < kNumWorkers; ++worker) {
    if (!EndedAsPlanned(worker, statuses[worker])) return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
