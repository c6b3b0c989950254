// Reads and appends to a store's alarm log.
#include "runtime/fault/failure_alarm.h"

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "runtime/base/per_process.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie {
namespace {

// The comment on Coterie_Store tells callers of the prefix "coterie/shared/".
constexpr char kAlarmPrefix[] = "coterie/shared/alarm";
// The entry that names every clique.
constexpr char kEveryClique[] = "*";
// When many cliques fail at once, most of them are other processes'. After this
// many entries, a process skips the rest and looks at all its own cliques.
constexpr int kMostEntriesInPoll = 8;

template <typename Name>
std::string AlarmKey(const Name& name) {
  return absl::StrCat(kAlarmPrefix, "/", name);
}

}  // namespace

// What this process knows of one store's log.
struct FailureAlarm::Log {
  struct Registry {
    std::mutex mutex;
    std::map<std::string, std::weak_ptr<Log>> by_store_id;
  };

  // Returns the log of the store `id`. If there is none, it starts one at the
  // index `end`, or returns null without an `end`.
  static std::shared_ptr<Log> Find(const std::string& id,
                                   std::optional<int64_t> end) {
    auto& registry = PerProcess<Registry>();
    const std::scoped_lock lock(registry.mutex);
    std::erase_if(registry.by_store_id,
                  [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<Log>& known = registry.by_store_id[id];
    std::shared_ptr<Log> log = known.lock();
    if (log != nullptr || !end.has_value()) return log;
    known = log = std::make_shared<Log>();
    log->next = *end;
    return log;
  }

  // Returns whether `client` is to poll now. If so, EndPoll must follow.
  bool BeginPoll(const Store* client) {
    const std::scoped_lock lock(mutex);
    const Clock::time_point now = Clock::now();
    // A client whose last poll failed leaves one turn to the other clients.
    const Duration pause =
        kPollPeriod / 2 + (failing.contains(client) ? kPollPeriod : Duration());
    if (now - last_poll < pause || !polling.insert(client).second) return false;
    last_poll = now;
    return true;
  }

  void EndPoll(const Store* client, bool has_failed) {
    const std::scoped_lock lock(mutex);
    polling.erase(client);
    failing.erase(client);
    if (has_failed) failing.insert(client);
  }

  std::mutex mutex;
  std::set<FailureAlarm*> members;
  // The first entry that has not been delivered. Written under `mutex`.
  std::atomic<int64_t> next = 0;
  Clock::time_point last_poll;
  // Clients are known by their Store objects.
  std::set<const Store*> polling;
  std::set<const Store*> failing;
};

FailureAlarm::FailureAlarm(std::shared_ptr<Store> store,
                           std::string clique_name, std::function<void()> wake)
    : client_store_(std::move(store)),
      clique_name_(std::move(clique_name)),
      wake_(std::move(wake)) {}

FailureAlarm::~FailureAlarm() {
  if (log_ == nullptr) return;
  const std::scoped_lock lock(log_->mutex);
  log_->members.erase(this);
  log_->failing.erase(client_store_.get());
}

bool FailureAlarm::Poll() {
  if (log_ == nullptr) {
    // The log tells a member only of the notices that come after it has joined.
    Join().IgnoreError();
    return true;
  }
  if (log_->BeginPoll(client_store_.get()))
    log_->EndPoll(client_store_.get(), /*has_failed=*/!ReadLog().ok());
  return has_news_.exchange(false);
}

// The first try names the clique. Members that lose a key to each other go on
// with kEveryClique, which serves them all, so that they do not compete for one
// key after another.
absl::Status FailureAlarm::Raise() {
  COTERIE_RETURN_IF_ERROR(Join());
  absl::string_view entry = clique_name_;
  for (int64_t index = log_->next;; ++index, entry = kEveryClique) {
    COTERIE_ASSIGN_OR_RETURN(index, FindEnd(index));
    const absl::StatusOr<std::string> stored =
        store_->PutFirst(AlarmKey(index), entry);
    if (!stored.ok() || *stored == clique_name_ || *stored == kEveryClique)
      return stored.status();
  }
}

absl::Status FailureAlarm::RaiseUnlessRaised() {
  COTERIE_RETURN_IF_ERROR(Join());
  COTERIE_RETURN_IF_ERROR(ReadLog());
  return was_raised_ ? absl::OkStatus() : Raise();
}

absl::Status FailureAlarm::Join() {
  if (log_ != nullptr) return absl::OkStatus();
  if (store_ == nullptr) {
    COTERIE_ASSIGN_OR_RETURN(
        store_, client_store_->OpenNamespace(kAlarmPrefix, std::nullopt));
  }
  COTERIE_ASSIGN_OR_RETURN(const std::string id,
                           store_->PutFirst(AlarmKey("id"), RandomToken()));
  log_ = Log::Find(id, std::nullopt);
  if (log_ == nullptr) {
    COTERIE_ASSIGN_OR_RETURN(const int64_t end, FindEnd(0));
    log_ = Log::Find(id, end);
  }
  const std::scoped_lock lock(log_->mutex);
  log_->members.insert(this);
  return absl::OkStatus();
}

absl::Status FailureAlarm::ReadLog() {
  for (int count = 0; count < kMostEntriesInPoll; ++count) {
    const int64_t index = log_->next;
    COTERIE_ASSIGN_OR_RETURN(const auto entry, store_->TryGet(AlarmKey(index)));
    if (!entry.has_value()) return absl::OkStatus();
    Deliver(*entry, index + 1);
  }
  COTERIE_ASSIGN_OR_RETURN(const int64_t end, FindEnd(log_->next));
  Deliver(kEveryClique, end);
  return absl::OkStatus();
}

void FailureAlarm::Deliver(const std::string& entry, int64_t next) {
  const std::scoped_lock lock(log_->mutex);
  if (next <= log_->next) return;
  log_->next = next;
  for (FailureAlarm* member : log_->members) {
    if (entry != member->clique_name_ && entry != kEveryClique) continue;
    member->was_raised_ = true;
    member->has_news_ = true;
    member->wake_();
  }
}

absl::StatusOr<int64_t> FailureAlarm::FindEnd(int64_t start) const {
  COTERIE_ASSIGN_OR_RETURN(const int64_t count,
                           store_->FindFirstUnused([&](int64_t offset) {
                             return AlarmKey(start + offset);
                           }));
  return start + count;
}

}  // namespace coterie
