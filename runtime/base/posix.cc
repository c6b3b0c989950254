#include "runtime/base/posix.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <random>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace coterie {

UniqueFd::~UniqueFd() {
  if (is_valid()) close(fd_);
}

absl::Status ErrnoError(absl::string_view action) {
  return absl::ErrnoToStatus(errno, action);
}

std::string RandomToken() {
  std::random_device device;
  return absl::StrFormat("%08x%08x%08x%08x", device(), device(), device(),
                         device());
}

absl::Status StartThread(const char* name, std::function<void()> body) {
  // A thread inherits its creator's mask, so no signal can slip in first.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const absl::Cleanup restore = [&] {
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  };
  try {
    std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    }).detach();
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start the thread ", name, ": ", error.what()));
  }
  return absl::OkStatus();
}

uint32_t ForkGeneration() {
  static std::atomic<uint32_t> generation = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace coterie
