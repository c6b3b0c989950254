// Implements the wrappers over files, threads and fork.
#include "runtime/base/posix.h"

#include <fcntl.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <random>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "runtime/base/status_macros.h"

namespace coterie {
namespace {

thread_local bool is_background_thread = false;

}  // namespace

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

std::optional<std::string> HomeFolderOfAccount(const std::string& user) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(size_t{1} << 16);
  if (user.empty()) {
    getpwuid_r(getuid(), &entry, buffer.data(), buffer.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, buffer.data(), buffer.size(), &found);
  }
  if (found == nullptr) return std::nullopt;
  return found->pw_dir;
}

absl::Status CheckFileSizeLimit(size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur)
    return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      size, " bytes are more than a file may have (ulimit -f), which is ",
      limit.rlim_cur));
}

absl::StatusOr<std::string> ReadUpTo(const UniqueFd& file, size_t size,
                                     absl::string_view name) {
  std::string bytes(size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t got = read(file.get(), &bytes[done], bytes.size() - done);
    if (got == 0) bytes.resize(done);
    if (got > 0) done += got;
    if (got < 0 && errno != EINTR)
      return ErrnoError(absl::StrCat("cannot read ", name));
  }
  return bytes;
}

absl::Status WriteWholeFile(const std::string& path, absl::string_view contents,
                            IfExists if_exists) {
  COTERIE_RETURN_IF_ERROR(CheckFileSizeLimit(contents.size()));
  const std::filesystem::path target = path;
  const std::string temporary =
      target.parent_path() / absl::StrCat(".", RandomToken());
  const absl::Cleanup remove_temporary = [&] { unlink(temporary.c_str()); };
  {
    const UniqueFd file(open(temporary.c_str(),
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
      (link(temporary.c_str(), path.c_str()) == 0 || errno == EEXIST))
    return absl::OkStatus();
  return rename(temporary.c_str(), path.c_str()) == 0
             ? absl::OkStatus()
             : ErrnoError("cannot write " + path);
}

std::string RandomToken() {
  std::random_device device;
  return absl::StrFormat("%08x%08x%08x%08x", device(), device(), device(),
                         device());
}

bool IsBackgroundThread() { return is_background_thread; }

absl::Status StartThread(const char* name, std::function<void()> body) {
  // A new thread inherits its creator's signal mask. Blocking signals here, and
  // not in the new thread, leaves no moment at which it could receive one.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  // These signals stay unblocked. If one were raised while blocked, it would
  // kill the process without running the host program's handler.
  for (const int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  const absl::Cleanup restore = [&] {
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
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

  using Task = std::pair<const char*, std::function<void()>>;
  auto* const task = new Task(name, std::move(body));
  const auto run = [](void* argument) -> void* {
    const std::unique_ptr<Task> own(static_cast<Task*>(argument));
    pthread_setname_np(pthread_self(), own->first);
    is_background_thread = true;
    own->second();
    return nullptr;
  };
  pthread_t thread;
  const int error = pthread_create(&thread, &attributes, run, task);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    delete task;
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start the thread ", name, ": ",
                     std::generic_category().message(error)));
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
