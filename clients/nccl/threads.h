// Starts the drop-in's threads.
#ifndef COTERIE_CLIENTS_NCCL_THREADS_H_
#define COTERIE_CLIENTS_NCCL_THREADS_H_

#include <functional>

namespace coterie::drop_in {

// Runs `body`, which must not throw, on a detached thread. Like the plugin's
// threads, it blocks the program's signals and has a stack of at least 8 MiB.
// Throws std::system_error if the system has no thread to spare.
void StartThread(std::function<void()> body);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_THREADS_H_
