// Hands notices of failures from the plugin's threads to Python.
#include "clients/python/native/failure_queue.h"

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "clients/python/native/instruction_hook.h"
#include "clients/python/native/module.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

// How long the stream stays held for Python to take a notice, and to act on it.
constexpr std::chrono::seconds kTimeToTake(3);
constexpr std::chrono::seconds kTimeToAct(10);

// A copy of Coterie_Failure_Args.
struct Notice {
  uintptr_t client_key;
  client::Error error;
  std::string clique_id;
  std::string origin_id;
  int32_t rank;
  int64_t device;
  bool is_repeat;
};

class FailureQueue {
 public:
  // The queue is never destroyed, since the plugin's threads may outlive main.
  static FailureQueue& Get() {
    static auto* const queue = new FailureQueue;
    return *queue;
  }

  // `collect` is a Python function that takes the queued notices.
  void Open(PyObject* collect) {
    const std::scoped_lock lock(mutex_);
    collect_ = collect;
  }

  void Close(bool has_program_heard) {
    const std::scoped_lock lock(mutex_);
    collect_ = nullptr;
    has_program_heard_ = has_program_heard;
  }

  // Returns false if the program can no longer learn of the failure.
  bool Post(Notice notice) {
    std::unique_lock lock(mutex_);
    if (collect_ == nullptr) return has_program_heard_;
    notices_.push_back(std::move(notice));
    const uint64_t number = ++num_posted_;
    has_changed_.notify_all();
    const auto is_taken = [&] {
      return num_posted_ - notices_.size() >= number;
    };
    const auto is_done = [&] { return num_done_ >= number; };
    const bool was_handled =
        has_changed_.wait_for(lock, kTimeToTake, is_taken) &&
        has_changed_.wait_for(lock, kTimeToAct, is_done);
    // Some thread is holding the GIL. If that is the main thread, it collects
    // the notice itself as its native call returns.
    if (!was_handled && collect_ != nullptr) CallSoonOnMainThread(collect_);
    return true;
  }

  void Await() {
    std::unique_lock lock(mutex_);
    has_changed_.wait(lock, [&] { return !notices_.empty(); });
  }

  std::optional<Notice> Take() {
    const std::scoped_lock lock(mutex_);
    if (notices_.empty()) return std::nullopt;
    Notice notice = std::move(notices_.front());
    notices_.pop_front();
    has_changed_.notify_all();
    return notice;
  }

  // Releases the stream of the notice that was taken last.
  void Finish() {
    const std::scoped_lock lock(mutex_);
    ++num_done_;
    has_changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_changed_;
  PyObject* collect_ = nullptr;
  bool has_program_heard_ = false;
  std::deque<Notice> notices_;
  uint64_t num_posted_ = 0;
  uint64_t num_done_ = 0;
};

// It runs no Python code, so nothing can interrupt it and lose the notice.
nb::object TakeNotice() {
  const std::optional<Notice> notice = FailureQueue::Get().Take();
  if (!notice) return nb::none();
  const auto& ranks = notice->error.ranks_at_fault();
  const auto& devices = notice->error.devices_at_fault();
  return nb::make_tuple(
      notice->client_key, notice->error.code(), Text(notice->error.what()),
      TupleOf(ranks.data(), ranks.size()),
      TupleOf(devices.data(), devices.size()), Text(notice->clique_id.c_str()),
      Text(notice->origin_id.c_str()), notice->rank, notice->device,
      notice->is_repeat);
}

}  // namespace

void OnGpuFailure(Coterie_Failure_Args* failure) noexcept {
  const client::Error error = client::ReadError(failure->error);
  if (FailureQueue::Get().Post({reinterpret_cast<uintptr_t>(failure->user_arg),
                                error, failure->clique_id, failure->origin_id,
                                failure->rank, failure->device,
                                failure->is_repeat})) {
    return;
  }
  std::fprintf(stderr,
               "coterie: ending the process, since a call on a GPU failed "
               "while Python was exiting: %s\n",
               error.what());
  std::abort();
}

void DefineFailureQueue(nb::module_& module) {
  module.def("open_failures", [](nb::object collect) {
    FailureQueue::Get().Open(collect.release().ptr());
  });
  module.def("close_failures", [](bool has_program_heard) {
    FailureQueue::Get().Close(has_program_heard);
  });
  module.def("await_failure",
             [] { WithoutGil([] { FailureQueue::Get().Await(); }); });
  module.def("take_failure", &TakeNotice);
  module.def("finish_failure", [] { FailureQueue::Get().Finish(); });
}

}  // namespace coterie::python
