// The launcher behind `coterie bench --launch processes`.
#ifndef COTERIE_CLIENTS_CLI_BENCH_CHILD_PROCESSES_H_
#define COTERIE_CLIENTS_CLI_BENCH_CHILD_PROCESSES_H_

namespace coterie::cli {

// Runs this program again with `argv`, once for each rank, as a job of their
// own with TMPDIR as the default store_directory. Returns the exit status of
// the first process to fail, after ending the others, or else success.
//
// No process outlives this one, however it ends. On SIGINT, SIGTERM or SIGHUP
// this one cleans up and then dies of that signal. Call it at most once.
int RunRanksAsProcesses(int num_ranks, char** argv);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_BENCH_CHILD_PROCESSES_H_
