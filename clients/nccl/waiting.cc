// Implements deadlines, and the waits for detached threads.
#include "clients/nccl/waiting.h"

#include <exception>
#include <memory>
#include <utility>

#include "clients/nccl/errors.h"
#include "clients/nccl/threads.h"

namespace coterie::drop_in {

Check WithDeadline(Check check, Milliseconds timeout, std::string awaited) {
  return [check = std::move(check), timeout, awaited = std::move(awaited),
          end = std::chrono::steady_clock::now() + timeout] {
    check();
    if (std::chrono::steady_clock::now() < end) return;
    throw Error(kTimeoutResult, "waited " + std::to_string(timeout.count()) +
                                    " ms for " + awaited);
  };
}

std::shared_future<void> StartDetached(std::function<void()> work) {
  const auto promise = std::make_shared<std::promise<void>>();
  std::shared_future<void> future = promise->get_future();
  StartThread([work = std::move(work), promise]() mutable {
    try {
      std::exchange(work, nullptr)();
      promise->set_value();
    } catch (...) {
      promise->set_exception(std::current_exception());
    }
  });
  return future;
}

bool IsReady(const std::shared_future<void>& future, Milliseconds max_wait) {
  return future.wait_for(max_wait) == std::future_status::ready;
}

void Await(const std::shared_future<void>& future, const Check& check) {
  while (!IsReady(future, Milliseconds(50))) check();
  future.get();
}

}  // namespace coterie::drop_in
