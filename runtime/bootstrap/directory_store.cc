// Implements the store that keeps each value in a file.
#include "runtime/bootstrap/directory_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_replace.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/folder_lease.h"
#include "runtime/bootstrap/time_limited_store.h"

namespace coterie {
namespace {

class DirectoryStore final : public Store {
 public:
  explicit DirectoryStore(std::filesystem::path folder)
      : folder_(std::move(folder)) {}
  explicit DirectoryStore(std::unique_ptr<FolderLease> lease)
      : folder_(lease->folder()), lease_(std::move(lease)) {}

  absl::Status Put(const std::string& key, absl::string_view value) override {
    return WriteWholeFile(PathOf(key), value, IfExists::kKeep);
  }

  Lookup TryGet(const std::string& key) override {
    KeepAlive();
    const std::string path = PathOf(key);
    // NFS caches for a minute that a file is missing. Opening the folder again
    // refreshes that cache.
    const UniqueFd folder(
        open(folder_.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY));
    // Non-blocking, since opening a stray FIFO would wait for ever.
    const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file.is_valid() && errno == ENOENT) return std::nullopt;
    struct stat about{};
    if (!file.is_valid() || fstat(file.get(), &about) != 0) {
      return ErrnoError("cannot read " + path);
    }
    COTERIE_RETURN_IF_ERROR(CheckValueSize(path, about.st_size));
    return ReadUpTo(file, about.st_size, path);
  }

  void Forget(const std::string& key) override { unlink(PathOf(key).c_str()); }

  absl::StatusOr<std::shared_ptr<Store>> OpenNamespace(
      const std::string& name, std::optional<int> rank) override {
    COTERIE_ASSIGN_OR_RETURN(auto lease,
                             FolderLease::Acquire(folder_, name, rank));
    return std::make_shared<DirectoryStore>(std::move(lease));
  }

  void KeepAlive() override {
    if (lease_ != nullptr) lease_->Renew();
  }

  std::optional<pid_t> FindRankHolder() override {
    return lease_ != nullptr ? lease_->FindRankHolder() : std::nullopt;
  }

 private:
  std::string PathOf(const std::string& key) const {
    return folder_ / absl::StrReplaceAll(key, {{"/", "."}});
  }

  std::filesystem::path folder_;
  std::unique_ptr<FolderLease> lease_;  // Null outside a namespace.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenDirectoryStore(
    const std::string& path) {
  COTERIE_ASSIGN_OR_RETURN(std::string folder,
                           MakeFolder("store_directory", path));
  RemoveUnleasedFolders(folder);
  // A network file system can stall like any other server.
  return WithTimeLimits(std::make_shared<DirectoryStore>(std::move(folder)),
                        LateCalls::kLeaveRunning);
}

}  // namespace coterie
