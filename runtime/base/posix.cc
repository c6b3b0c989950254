#include "runtime/base/posix.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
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

absl::StatusOr<std::string> MakeFolder(const char* option,
                                       const std::string& path) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::absolute(path, error);
  if (!error) std::filesystem::create_directories(folder, error);
  if (!error) return folder.string();
  return absl::InvalidArgumentError(
      absl::StrCat("the option ", option, " is \"", path,
                   "\", which cannot serve as a folder: ", error.message()));
}

absl::Status WriteWholeFile(const std::string& path, absl::string_view contents,
                            IfExists if_exists) {
  const std::filesystem::path target = path;
  const std::string draft =
      target.parent_path() / absl::StrCat(".", RandomToken());
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  {
    const UniqueFd file(open(draft.c_str(),
                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                             S_IRUSR | S_IWUSR));
    if (!file.is_valid()) return ErrnoError("cannot write " + path);
    while (!contents.empty()) {
      const ssize_t size = write(file.get(), contents.data(), contents.size());
      if (size > 0) contents.remove_prefix(size);
      if (size < 0 && errno != EINTR) return ErrnoError("cannot write " + path);
    }
  }
  if (if_exists == IfExists::kKeep &&
      (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST))
    return absl::OkStatus();
  return rename(draft.c_str(), path.c_str()) == 0
             ? absl::OkStatus()
             : ErrnoError("cannot write " + path);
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
