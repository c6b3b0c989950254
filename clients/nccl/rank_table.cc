// Keeps a table as an array of entries in a file of shared memory.
#include "clients/nccl/rank_table.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <functional>
#include <mutex>
#include <span>
#include <tuple>

#include "clients/nccl/variables.h"

namespace coterie::drop_in {
namespace {

// Change this with RankInfo, so that different releases share no table.
constexpr char kRankTablePrefix[] = "/coterie-nccl-1-";

std::string OwnPrefix() {
  return LocalFolder() + (kRankTablePrefix + std::to_string(geteuid())) + "-";
}

// Other users can list the folder, so the path must not show NCCL's id.
std::string RankTablePath(const std::string& name) {
  const std::string text = Variable("COTERIE_MACHINE_NAME") + "/" + name;
  return OwnPrefix() + std::to_string(std::hash<std::string>()(text));
}

// Every live rank holds a shared lock. So if nobody does, the entries are those
// of a killed job with the same id, as NCCL_COMM_ID gives.
bool DropStaleEntriesAndLock(int file) {
  if (flock(file, LOCK_EX | LOCK_NB) == 0 && ftruncate(file, 0) != 0)
    return false;
  while (flock(file, LOCK_SH) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

// A rank that is killed during a creation leaves its table behind. A new one
// is spared, since its first rank may not have locked it yet.
void RemoveAbandonedRankTables() {
  constexpr time_t kSecondsToSpare = 60;
  glob_t found = {};
  if (glob((OwnPrefix() + "*").c_str(), GLOB_NOSORT, nullptr, &found) != 0)
    return;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0) continue;
    if (struct stat about{}; fstat(file, &about) == 0 &&
                             about.st_mtime + kSecondsToSpare < time(nullptr) &&
                             flock(file, LOCK_EX | LOCK_NB) == 0)
      unlink(path);
    close(file);
  }
  globfree(&found);
}

int OpenRankTable(const std::string& path) {
  static std::once_flag once;
  std::call_once(once, RemoveAbandonedRankTables);
  return open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW,
              S_IRUSR | S_IWUSR);
}

}  // namespace

const char* LocalFolder() {
  return access("/dev/shm", W_OK | X_OK) == 0 ? "/dev/shm" : "/tmp";
}

RankTable::RankTable(const std::string& name, const RankInfo& own)
    : path_(RankTablePath(name)), file_(OpenRankTable(path_)) {
  if (file_ < 0) return;
  struct stat about{};
  if (fstat(file_, &about) != 0 || about.st_uid != geteuid() ||
      !DropStaleEntriesAndLock(file_)) {
    close(file_);
    file_ = -1;
    return;
  }
  Write(own);
}

RankTable::~RankTable() {
  if (file_ < 0) return;
  // Another rank may have removed the name, and begun a new table under it.
  if (struct stat opened{}, named{}; fstat(file_, &opened) == 0 &&
                                     stat(path_.c_str(), &named) == 0 &&
                                     opened.st_ino == named.st_ino)
    unlink(path_.c_str());
  close(file_);
}

// The state is the first byte, and is written last.
void RankTable::Write(const RankInfo& own) const {
  const auto* bytes = reinterpret_cast<const char*>(&own);
  const off_t start = own.slot * off_t{sizeof own};
  if (pwrite(file_, bytes + 1, sizeof own - 1, start + 1) == sizeof own - 1)
    std::ignore = pwrite(file_, bytes, 1, start);
}

// A read may overlap a write. But an entry whose state the first read has seen
// is whole in the second.
std::vector<RankInfo> RankTable::Read() const {
  const std::vector<RankInfo> first = ReadAllSlots();
  const std::vector<RankInfo> second = ReadAllSlots();
  std::vector<RankInfo> entries;
  for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    if (first[i].state == RankInfo::State::kAbsent) continue;
    entries.emplace_back(second[i]).state = first[i].state;
  }
  return entries;
}

std::vector<RankInfo> RankTable::ReadAllSlots() const {
  struct stat about{};
  if (fstat(file_, &about) != 0) return {};
  std::vector<RankInfo> slots(about.st_size / sizeof(RankInfo));
  const ssize_t size =
      pread(file_, slots.data(), slots.size() * sizeof(RankInfo), 0);
  slots.resize(std::max<ssize_t>(size, 0) / sizeof(RankInfo));
  return slots;
}

}  // namespace coterie::drop_in
