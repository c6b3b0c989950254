// The class coterie.Event, and the bookkeeping behind it: keeping arrays alive,
// and raising each failure. The GIL protects all of it. Freeing an array may
// run any Python code, so no container is in mid-change when that happens.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_EVENT_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_EVENT_H_

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "clients/python/native/gil.h"
#include "coterie/coterie.hpp"

namespace coterie::python {

// One piece of asynchronous work. If it is destroyed before it has ended, what
// it keeps lives on until a later launch finds it ended.
class Work {
 public:
  // `tracker` is the FailureTracker of the work's clique or client, or None.
  Work(nb::handle tracker, bool is_gpu)
      : tracker_(nb::borrow(tracker)), is_gpu_(is_gpu) {}
  Work(Work&&) = default;
  ~Work();

  // Keeps `owner` alive until the work has ended.
  void Keep(nb::handle owner);

  // Takes over the plugin's event.
  void Start(Coterie_Event* event);

  // Says that the work will get no event, and lets go of what it keeps.
  void Abandon();

  // Makes a failure raise `exception`, and not the plugin's description of it.
  void SetException(nb::handle exception) {
    exception_ = nb::borrow(exception);
  }

  // Says that the work can fail while its clique stays healthy.
  void AllowLoneFailure() { may_fail_alone_ = true; }

  // Never waits or throws. Work without an event counts as ended.
  bool HasEnded();

  // Waits as Event_Await does. Throws only what a signal handler raises.
  void Await(Coterie_Event_Await_Args args);

  // The rest concerns work that has ended.
  bool has_failed() const { return failure_.has_value(); }
  void RaiseIfFailed();
  // Whether the tracker has given this thread the failure, by any path.
  bool IsFailureKnown() const;

  Coterie_Event* event() const { return event_.get(); }
  nb::handle tracker() const { return tracker_; }
  nb::handle exception() const { return exception_; }
  std::chrono::steady_clock::time_point start_time() const { return start_; }

 private:
  void End(std::optional<client::Error> failure);

  nb::object tracker_;
  bool is_gpu_;
  bool may_fail_alone_ = false;
  bool has_ended_ = false;
  client::Event event_;
  std::chrono::steady_clock::time_point start_;
  std::vector<nb::object> kept_;
  std::optional<client::Error> failure_;
  nb::object exception_;
};

// The work on a stream of "host". No callback reports a failure there, so the
// log checks each call's event.
class StreamLog {
 public:
  void Add(std::shared_ptr<Work> work);

  // Raises the failure of work before `later`, if the program has not seen it.
  // Waiting for `later` has waited for that work too.
  void RaiseUnseenFailure(const Work& later);

  // Keeps the failure of `work` from being raised by a later wait.
  void Forget(const std::shared_ptr<Work>& work);

 private:
  void Sweep();

  std::deque<std::shared_ptr<Work>> unchecked_;
  std::deque<std::shared_ptr<Work>> failed_;
};

struct Event {
  std::shared_ptr<Work> work;
  std::shared_ptr<StreamLog> log;  // Null except on a stream of "host".
  // Why the event cannot be awaited, or not yet. Null if it can.
  const char* unready_reason = nullptr;

  // Makes a Python object whose work has not started.
  static nb::object Make(nb::handle tracker, bool is_gpu,
                         const char* unready_reason = nullptr);
  static Event& Of(nb::handle object) { return *nb::inst_ptr<Event>(object); }

  // `stream_log` may be null.
  void Start(Coterie_Event* event, std::shared_ptr<StreamLog> stream_log);
};

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_EVENT_H_
