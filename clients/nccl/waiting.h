// Waits that end, even for work that cannot be interrupted.
#ifndef COTERIE_CLIENTS_NCCL_WAITING_H_
#define COTERIE_CLIENTS_NCCL_WAITING_H_

#include <chrono>
#include <functional>
#include <future>
#include <string>

namespace coterie::drop_in {

using Milliseconds = std::chrono::milliseconds;

// A wait calls this now and then. It ends the wait by throwing.
using Check = std::function<void()>;

// Returns a check that runs `check`, and also throws a timeout once `timeout`
// has passed from now. The error says that it was waiting for `awaited`.
Check WithDeadline(Check check, Milliseconds timeout, std::string awaited);

// Runs `work` on a thread that nobody joins, so `work` must own what it uses.
// `work` is destroyed before the future is ready.
std::shared_future<void> StartDetached(std::function<void()> work);

bool IsReady(const std::shared_future<void>& future,
             Milliseconds max_wait = {});

// Throws what the work has thrown, or what `check` throws.
void Await(const std::shared_future<void>& future, const Check& check);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_WAITING_H_
