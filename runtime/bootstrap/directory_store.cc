#include "runtime/bootstrap/directory_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie {
namespace {

class DirectoryStore final : public Store {
 public:
  explicit DirectoryStore(std::filesystem::path folder)
      : folder_(std::move(folder)) {}

  // Writes under another name first, so that no reader sees half a value.
  absl::Status Put(const std::string& key, absl::string_view value) override {
    const std::string path = PathOf(key);
    const std::string draft = absl::StrCat(path, ".", RandomToken());
    const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
    COTERIE_RETURN_IF_ERROR(WriteFile(draft, value));
    // A link keeps an existing value, but some file systems have none.
    if (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST ||
        rename(draft.c_str(), path.c_str()) == 0) {
      return absl::OkStatus();
    }
    return ErrnoError("cannot write " + path);
  }

  Lookup TryGet(const std::string& key) override {
    const std::string path = PathOf(key);
    // Non-blocking, since opening a stray FIFO would wait for ever.
    const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file.is_valid() && errno == ENOENT) return std::nullopt;
    struct stat about{};
    if (!file.is_valid() || fstat(file.get(), &about) != 0) {
      return ErrnoError("cannot read " + path);
    }
    COTERIE_RETURN_IF_ERROR(CheckValueSize(path, about.st_size));

    std::string value(about.st_size, '\0');
    for (size_t done = 0; done < value.size();) {
      const ssize_t size = read(file.get(), &value[done], value.size() - done);
      if (size == 0) value.resize(done);
      if (size > 0) done += size;
      if (size < 0 && errno != EINTR) return ErrnoError("cannot read " + path);
    }
    return value;
  }

  void Forget(const std::string& key) override { unlink(PathOf(key).c_str()); }

 private:
  std::string PathOf(const std::string& key) const {
    return folder_ / absl::StrReplaceAll(key, {{"/", "."}});
  }

  static absl::Status WriteFile(const std::string& path,
                                absl::string_view value) {
    const UniqueFd file(open(path.c_str(),
                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                             S_IRUSR | S_IWUSR));
    if (!file.is_valid()) return ErrnoError("cannot write " + path);
    while (!value.empty()) {
      const ssize_t size = write(file.get(), value.data(), value.size());
      if (size > 0) value.remove_prefix(size);
      if (size < 0 && errno != EINTR) return ErrnoError("cannot write " + path);
    }
    return absl::OkStatus();
  }

  std::filesystem::path folder_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenDirectoryStore(
    const std::string& path) {
  std::error_code error;
  // Absolute, since the host program may change its working directory.
  std::filesystem::path folder = std::filesystem::absolute(path, error);
  if (!error) std::filesystem::create_directories(folder, error);
  if (error) {
    return absl::InvalidArgumentError(
        absl::StrCat("the option store_directory is \"", path,
                     "\", which cannot serve as a folder: ", error.message()));
  }
  return std::make_unique<DirectoryStore>(std::move(folder));
}

}  // namespace coterie
