// Small wrappers over the operating system.
#ifndef COTERIE_RUNTIME_BASE_POSIX_H_
#define COTERIE_RUNTIME_BASE_POSIX_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace coterie {

// Owns a file descriptor.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd();

  int get() const { return fd_; }
  bool is_valid() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Returns the current errno as an error, such as "`action`: No such file or
// directory".
absl::Status ErrnoError(absl::string_view action);

// Creates the folder `path` if it is missing. Returns its absolute path, since
// the host program may change its working directory. Errors name `option` as
// the source of the path.
absl::StatusOr<std::string> MakeFolder(const char* option,
                                       const std::string& path);

// Returns the home folder that the password database has for `user`, or nothing
// if there is no such user. An empty `user` means the current user.
std::optional<std::string> HomeFolderOfAccount(const std::string& user);

// Returns an error if `size` exceeds RLIMIT_FSIZE. Call it before growing a
// file or a memfd, because passing the limit kills the process with SIGXFSZ.
absl::Status CheckFileSizeLimit(size_t size);

// Reads `size` bytes, or fewer if the file ends first. Errors refer to the file
// as `name`.
absl::StatusOr<std::string> ReadUpTo(const UniqueFd& file, size_t size,
                                     absl::string_view name);

enum class IfExists : uint8_t { kKeep, kReplace };

// Writes a file atomically, through a temporary file, so that no reader sees
// half of it. Only this user can read the file. On a file system without hard
// links, kKeep acts as kReplace.
absl::Status WriteWholeFile(const std::string& path, absl::string_view contents,
                            IfExists if_exists);

// Returns 128 unguessable bits, as kRandomTokenSize hexadecimal digits.
std::string RandomToken();
inline constexpr size_t kRandomTokenSize = 32;

// Runs `body`, which must not throw, on a new thread. The thread blocks
// signals, which belong to the host program. It is detached, so that nothing
// has to wait for it at exit.
absl::Status StartThread(const char* name, std::function<void()> body);
// How long a thread that starts on demand stays after its last work. A job may
// have hundreds of streams and cliques, and use few of them at a time.
inline constexpr std::chrono::seconds kIdleThreadLifetime{1};
// Whether the calling thread was started by StartThread.
bool IsBackgroundThread();

// Returns a number that changes in the child at each fork.
uint32_t ForkGeneration();

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_POSIX_H_
