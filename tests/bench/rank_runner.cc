#include "tests/bench/rank_runner.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>

namespace coterie::bench {
namespace {

void RunOrExit(const RankBody& body, int rank) {
  try {
    body(rank);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank %d: %s\n", rank, error.what());
    std::_Exit(EXIT_FAILURE);
  }
}

template <typename T>
T* MapShared(size_t count) {
  void* memory = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  std::uninitialized_value_construct_n(static_cast<T*>(memory), count);
  return static_cast<T*>(memory);
}

}  // namespace

void RunAsThreads(int num_ranks, const RankBody& body) {
  std::vector<std::jthread> threads(num_ranks);
  for (int rank = 0; rank < num_ranks; ++rank) {
    threads[rank] = std::jthread(RunOrExit, std::cref(body), rank);
  }
}

void RunAsProcesses(int num_ranks, const RankBody& body,
                    std::optional<int> victim) {
  std::map<pid_t, int> running;
  const auto give_up = [&](int rank, const char* problem) {
    for (const auto& [pid, other] : running) kill(pid, SIGKILL);
    for (const auto& [pid, other] : running) waitpid(pid, nullptr, 0);
    throw std::runtime_error("rank " + std::to_string(rank) + problem);
  };
  for (int rank = 0; rank < num_ranks; ++rank) {
    const pid_t pid = fork();
    if (pid < 0) give_up(rank, " could not start");
    if (pid == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      RunOrExit(body, rank);
      std::_Exit(EXIT_SUCCESS);
    }
    running[pid] = rank;
  }
  while (!running.empty()) {
    int status = 0;
    const auto ended = running.extract(wait(&status));
    if (ended.empty()) continue;
    const bool was_killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (ended.mapped() == victim ? !was_killed : status != 0) {
      give_up(ended.mapped(), " failed");
    }
  }
}

SharedStopwatch::SharedStopwatch(int num_ranks, int num_rounds)
    : num_rounds_(num_rounds),
      barrier_(MapShared<pthread_barrier_t>(1)),
      rounds_(MapShared<Round>(num_rounds)) {
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(barrier_, &attributes, num_ranks);
  pthread_barrierattr_destroy(&attributes);
}

// Destroying the barrier would wait for any rank that was killed inside it.
SharedStopwatch::~SharedStopwatch() {
  munmap(barrier_, sizeof(pthread_barrier_t));
  munmap(rounds_, num_rounds_ * sizeof(Round));
}

void SharedStopwatch::Barrier() { pthread_barrier_wait(barrier_); }

void SharedStopwatch::Start(int round) {
  const Clock::time_point now = Clock::now();
  auto& start = rounds_[round].start;
  for (Clock::time_point seen = start; now < seen;) {
    if (start.compare_exchange_weak(seen, now)) break;
  }
}

void SharedStopwatch::Stop(int round) {
  const Clock::time_point now = Clock::now();
  auto& stop = rounds_[round].stop;
  for (Clock::time_point seen = stop; now > seen;) {
    if (stop.compare_exchange_weak(seen, now)) break;
  }
}

void SharedStopwatch::Time(int round, const std::function<void()>& work) {
  Barrier();
  Start(round);
  work();
  Stop(round);
  Barrier();
}

std::vector<double> SharedStopwatch::Milliseconds() const {
  std::vector<double> times(num_rounds_);
  for (int i = 0; i < num_rounds_; ++i) {
    const auto elapsed = rounds_[i].stop.load() - rounds_[i].start.load();
    times[i] = std::chrono::duration<double, std::milli>(elapsed).count();
  }
  return times;
}

}  // namespace coterie::bench
