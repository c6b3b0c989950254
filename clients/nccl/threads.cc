// Starts threads as runtime/base/posix.cc does, which a client cannot link.
#include "clients/nccl/threads.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <system_error>
#include <utility>

namespace coterie::drop_in {

void StartThread(std::function<void()> body) {
  using Body = std::function<void()>;
  auto* const task = new Body(std::move(body));
  const auto run = [](void* argument) -> void* {
    const std::unique_ptr<Body> own(static_cast<Body*>(argument));
    (*own)();
    return nullptr;
  };

  // With an unlimited `ulimit -s`, the default stack is only 2 MiB. NCCL may
  // search a large topology on the thread that calls it, which takes more.
  constexpr size_t kLeastStackSize = size_t{8} << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  size_t stack_size = 0;
  pthread_attr_getstacksize(&attributes, &stack_size);
  pthread_attr_setstacksize(&attributes, std::max(stack_size, kLeastStackSize));
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

  // The new thread inherits this mask. Faults stay unblocked, since a blocked
  // fault would kill the process without running the program's handler.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  pthread_t thread;
  const int error = pthread_create(&thread, &attributes, run, task);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  if (error == 0) return;
  delete task;
  throw std::system_error(error, std::generic_category(),
                          "cannot start a thread");
}

}  // namespace coterie::drop_in
