// Runs a benchmark's ranks as threads or as forked processes, alike.
#ifndef COTERIE_TESTS_BENCH_RANK_RUNNER_H_
#define COTERIE_TESTS_BENCH_RANK_RUNNER_H_

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <vector>

namespace coterie::bench {

using RankBody = std::function<void(int rank)>;

// If a rank throws, the program ends, since the others may be out of reach.
void RunAsThreads(int num_ranks, const RankBody& body);

// Throws unless every rank returns, except `victim`, which must die of SIGKILL.
// Neither CUDA nor a thread survives a fork, so the caller must have neither.
void RunAsProcesses(int num_ranks, const RankBody& body,
                    std::optional<int> victim = std::nullopt);

// Times rounds from the earliest start to the latest stop on any rank. Ranks
// that are forked later share it too.
class SharedStopwatch {
 public:
  SharedStopwatch(int num_ranks, int num_rounds);
  SharedStopwatch(const SharedStopwatch&) = delete;
  SharedStopwatch& operator=(const SharedStopwatch&) = delete;
  ~SharedStopwatch();

  // Collective. It sleeps, since ranks may outnumber cores.
  void Barrier();

  void Start(int round);
  void Stop(int round);

  // Collective. No rank goes on before all have stopped.
  void Time(int round, const std::function<void()>& work);

  // For each round, once the ranks have ended.
  std::vector<double> Milliseconds() const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Round {
    std::atomic<Clock::time_point> start = Clock::time_point::max();
    std::atomic<Clock::time_point> stop = Clock::time_point::min();
  };

  int num_rounds_;
  pthread_barrier_t* barrier_;
  Round* rounds_;
};

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_RANK_RUNNER_H_
