// Stands in for a job's launcher: starts a process for each worker.
#ifndef COTERIE_CLIENTS_EXAMPLES_WORKERS_H_
#define COTERIE_CLIENTS_EXAMPLES_WORKERS_H_

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <vector>

#include "clients/common/temporary_directory.h"

namespace coterie::example {

// Runs `work(worker, folder)` in each process, where `folder` is a new folder
// that they all share. Gives each process's status as waitpid does, or -1 if
// the process could not be started.
template <typename Work>
std::vector<int> RunWorkers(int num_workers, const Work& work) {
  // Keeps the processes' lines whole and in order, even in a pipe.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const client::TemporaryDirectory folder;
  std::vector<pid_t> processes;
  for (int worker = 0; worker < num_workers; ++worker) {
    processes.push_back(fork());
    if (processes.back() != 0) continue;
    try {
      work(worker, folder.path());
    } catch (const std::exception& error) {
      std::fprintf(stderr, "worker %d failed: %s\n", worker, error.what());
      std::exit(EXIT_FAILURE);
    }
    std::exit(EXIT_SUCCESS);
  }
  std::vector<int> statuses(num_workers, -1);
  for (int worker = 0; worker < num_workers; ++worker) {
    if (processes[worker] > 0) waitpid(processes[worker], &statuses[worker], 0);
  }
  return statuses;
}

}  // namespace coterie::example

#endif  // COTERIE_CLIENTS_EXAMPLES_WORKERS_H_
