// Hands each call of a store to another thread, and decides when to abandon it.
#include "runtime/bootstrap/time_limited_store.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/exit_gate.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/store_threads.h"

namespace coterie {
namespace {

// A call's allowance is counted in waits of this length, and not read from the
// clock. A process that was stopped during a call, and has just been resumed,
// would otherwise blame the store.
constexpr Duration kStallTick = std::chrono::milliseconds(50);
constexpr int kTicksOfOtherCall = 20;
constexpr int kTicksOfPatientCall = 100;

// Counts calls that were abandoned and have not returned. Thread-safe.
class AbandonedCalls {
 public:
  // Each call also counts in `parent`, which may be null.
  explicit AbandonedCalls(std::shared_ptr<AbandonedCalls> parent = nullptr)
      : parent_(std::move(parent)) {}

  void Add(int change) {
    if (parent_ != nullptr) parent_->Add(change);
    count_ += change;
  }
  bool empty() const { return count_ == 0; }
  bool IsEmptyInWholeStore() const {
    return parent_ != nullptr ? parent_->IsEmptyInWholeStore() : empty();
  }

 private:
  const std::shared_ptr<AbandonedCalls> parent_;
  std::atomic<int> count_ = 0;
};

// What a caller shares with the thread that makes its call.
template <typename Result>
struct StoreCall {
  // The thread sets one of these before `has_ended`.
  std::optional<Result> result;
  std::exception_ptr exception;

  std::mutex mutex;
  std::condition_variable ended;
  bool has_ended = false;
  std::shared_ptr<AbandonedCalls> abandoned_in;  // Null while the caller waits.

  void End() {
    {
      const std::scoped_lock lock(mutex);
      has_ended = true;
      if (abandoned_in != nullptr) abandoned_in->Add(-1);
    }
    ended.notify_one();
  }
};

class TimeLimitedStore final : public Store {
 public:
  struct Limit {
    Deadline deadline;
    const CancellationToken* token;
  };

  TimeLimitedStore(std::shared_ptr<Store> inner,
                   std::shared_ptr<AbandonedCalls> abandoned,
                   std::optional<Limit> limit = std::nullopt,
                   LateCalls late_calls = LateCalls::kLeaveRunning)
      : inner_(std::move(inner)),
        abandoned_(std::move(abandoned)),
        limit_(limit),
        late_calls_(late_calls) {}

  ~TimeLimitedStore() override {
    if (late_calls_ != LateCalls::kAwait) return;
    for (const Backoff backoff; !abandoned_->empty();) backoff.Pause();
  }

  absl::Status Put(const std::string& key, absl::string_view value) override {
    return Call<absl::Status>("put", key,
                              [key, copy = std::string(value)](Store& store) {
                                return store.Put(key, copy);
                              });
  }

  Lookup TryGet(const std::string& key) override {
    return Call<Lookup>("get", key,
                        [key](Store& store) { return store.TryGet(key); });
  }

  Lookup Get(const std::string& key, Duration timeout) override {
    if (waiting() == Waiting::kByPolling) return Store::Get(key, timeout);
    return Call<Lookup>(
        "get", key,
        [key, timeout](Store& store) { return store.Get(key, timeout); },
        timeout);
  }

  Waiting waiting() const override { return inner_->waiting(); }

  void Forget(const std::string& key) override {
    // Nothing depends on a deletion, so it is not worth a long wait.
    const CancellationToken unused;
    TimeLimitedStore(inner_, abandoned_,
                     Limit{Deadline(Duration::zero()), &unused})
        .Call<absl::Status>("delete", key,
                            [key](Store& store) {
                              store.Forget(key);
                              return absl::OkStatus();
                            })
        .IgnoreError();
  }

  std::shared_ptr<Store> WithDeadline(const Deadline& deadline,
                                      const CancellationToken& token) override {
    return std::make_shared<TimeLimitedStore>(inner_, abandoned_,
                                              Limit{deadline, &token});
  }

  absl::StatusOr<std::shared_ptr<Store>> OpenNamespace(
      const std::string& name, std::optional<int> rank) override {
    // Each namespace counts its own abandoned calls, so that one call which
    // never returns does not cut short the calls of later cliques.
    const auto abandoned = std::make_shared<AbandonedCalls>(abandoned_);
    COTERIE_ASSIGN_OR_RETURN(
        auto opened, TimeLimitedStore(inner_, abandoned, limit_)
                         .Call<absl::StatusOr<std::shared_ptr<Store>>>(
                             "opening", name, [name, rank](Store& store) {
                               return store.OpenNamespace(name, rank);
                             }));
    return std::make_shared<TimeLimitedStore>(std::move(opened), abandoned);
  }

  void KeepAlive() override { inner_->KeepAlive(); }

  std::optional<pid_t> FindRankHolder() override {
    return Call<absl::StatusOr<std::optional<pid_t>>>(
               "listing", "its users",
               [](Store& store) { return store.FindRankHolder(); })
        .value_or(std::nullopt);
  }

 private:
  // Returns what `function` returns for the inner store. `function` must own
  // its arguments. It is meant to block for up to `wait`.
  template <typename Result, typename Function>
  Result Call(const char* action, const std::string& key, Function function,
              Duration wait = Duration::zero()) const {
    if (MustAbandon(/*num_ticks=*/0)) return StallError("an earlier request");
    const auto call = std::make_shared<StoreCall<Result>>();
    const auto work = [call, store = inner_, function = std::move(function)] {
      // Makes an exiting process wait briefly for a call that was abandoned.
      const ExitGate gate;
      try {
        call->result.emplace(function(*store));
      } catch (...) {
        call->exception = std::current_exception();
      }
    };
    if (RunOnStoreThread(work, [call] { call->End(); }).ok()) {
      std::unique_lock lock(call->mutex);
      const auto has_ended = [&] { return call->has_ended; };
      for (int num_ticks = 1;
           !call->ended.wait_for(lock, wait + kStallTick, has_ended);
           ++num_ticks, wait = Duration::zero()) {
        if (!MustAbandon(num_ticks)) continue;
        call->abandoned_in = abandoned_;
        abandoned_->Add(1);
        return StallError(
            absl::StrCat("the ", action, " of ", key, " within ",
                         coterie::ToString(num_ticks * kStallTick)));
      }
    } else {
      // A process that can start no more threads still gets its answer.
      work();
    }
    if (call->exception) std::rethrow_exception(call->exception);
    return *std::exchange(call->result, std::nullopt);
  }

  bool MustAbandon(int num_ticks) const {
    if (limit_.has_value() && !limit_->deadline.HasPassed() &&
        !limit_->token->IsCancelled())
      return false;
    const bool is_patient =
        !limit_.has_value() && abandoned_->IsEmptyInWholeStore();
    return !abandoned_->empty() ||
           num_ticks >= (is_patient ? kTicksOfPatientCall : kTicksOfOtherCall);
  }

  absl::Status StallError(absl::string_view request) const {
    if (limit_.has_value() && limit_->token->IsCancelled())
      return limit_->token->status();
    return absl::DeadlineExceededError(
        absl::StrCat("the store has stalled: it did not answer ", request));
  }

  const std::shared_ptr<Store> inner_;
  const std::shared_ptr<AbandonedCalls> abandoned_;
  const std::optional<Limit> limit_;
  const LateCalls late_calls_;
};

}  // namespace

std::unique_ptr<Store> WithTimeLimits(std::shared_ptr<Store> store,
                                      LateCalls late_calls) {
  return std::make_unique<TimeLimitedStore>(std::move(store),
                                            std::make_shared<AbandonedCalls>(),
                                            std::nullopt, late_calls);
}

}  // namespace coterie
