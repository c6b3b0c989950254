// Lets one thread act for several ranks, whose calls may wait for each other.
#ifndef COTERIE_CLIENTS_NCCL_TASK_RUNNER_H_
#define COTERIE_CLIENTS_NCCL_TASK_RUNNER_H_

#include <cstddef>
#include <functional>

namespace coterie::drop_in {

// Runs `task(0)` to `task(num_tasks - 1)`, and waits for all of them. Then it
// throws what the first of them to fail has thrown.
//
// Most launches return at once, and handing one to another thread would cost
// more than the launch. So the tasks run in turn on the calling thread. Only if
// a task takes some milliseconds, as when NCCL connects to the other ranks, do
// the remaining tasks each get a thread.
void RunTasks(size_t num_tasks, const std::function<void(size_t)>& task);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_TASK_RUNNER_H_
