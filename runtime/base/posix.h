// Small wrappers over the operating system.
#ifndef COTERIE_RUNTIME_BASE_POSIX_H_
#define COTERIE_RUNTIME_BASE_POSIX_H_

#include <cstdint>
#include <functional>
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

// The current errno as an error: "`action`: No such file or directory".
absl::Status ErrnoError(absl::string_view action);

// Makes the folder that an `option` names, if it is missing. Gives its absolute
// path, since the host program may change its working directory.
absl::StatusOr<std::string> MakeFolder(const char* option,
                                       const std::string& path);

// Growing a file past the limit, a memfd too, would kill the process.
absl::Status CheckFileSizeLimit(size_t size);

// Stops early at the end of the file, which errors call `name`.
absl::StatusOr<std::string> ReadUpTo(const UniqueFd& file, size_t size,
                                     absl::string_view name);

enum class IfExists : uint8_t { kKeep, kReplace };

// Writes under another name first, so that no reader sees half a file. Only
// this user can read it. Where there are no hard links, it always replaces.
absl::Status WriteWholeFile(const std::string& path, absl::string_view contents,
                            IfExists if_exists);

// 128 unguessable bits, as kRandomTokenSize hexadecimal digits.
std::string RandomToken();
inline constexpr size_t kRandomTokenSize = 32;

// Runs `body`, which must not throw, on a detached thread that leaves signals
// to the host program. Detached, so that nothing has to wait for it at exit.
absl::Status StartThread(const char* name, std::function<void()> body);
// Whether StartThread started the calling one.
bool IsBackgroundThread();

// Differs between a process and the children that it forks later.
uint32_t ForkGeneration();

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_POSIX_H_
