// Binds Event, and tracks the work behind it.
#include "clients/python/native/event.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <utility>

#include "clients/python/native/errors.h"
#include "clients/python/native/module.h"

namespace coterie::python {
namespace {

// The plugin's longest timeout, which is a year.
constexpr double kMaxTimeoutMs = 8760 * 3600e3;

nb::handle event_class;

// Work that was dropped before it ended. The list is never destroyed, so that
// even the interpreter's shutdown does not free arrays that are in use.
std::deque<std::unique_ptr<Work>>& Orphans() {
  static auto* const orphans = new std::deque<std::unique_ptr<Work>>;
  return *orphans;
}

// An orphan that has not ended goes to the back, so that it holds up no other.
void SweepOrphans() {
  auto& orphans = Orphans();
  for (size_t left = std::min<size_t>(orphans.size(), 4);
       left > 0 && !orphans.empty(); --left) {
    std::unique_ptr<Work> orphan = std::move(orphans.front());
    orphans.pop_front();
    if (!orphan->HasEnded()) orphans.push_back(std::move(orphan));
  }
}

// Raises an error that is not the work's failure, as the clique's user has it.
[[noreturn]] void RaiseAbout(const Event& event, const client::Error& error) {
  const nb::handle tracker = event.work->tracker();
  const nb::object exception = ToException(error);
  if (tracker.is_none()) Raise(exception);
  Raise(CallPython(tracker.attr("translate"), exception));
}

void CheckAwaitable(const Event& event) {
  if (event.unready_reason != nullptr)
    RaiseAbout(event, {COTERIE_CODE_FAILED_PRECONDITION, event.unready_reason});
}

void RaiseFailures(const Event& event) {
  // No tracker remembers that the exception of a Stream.add_callback has been
  // raised.
  if (event.log != nullptr && event.work->exception().is_valid())
    event.log->Forget(event.work);
  event.work->RaiseIfFailed();
  if (event.log != nullptr) event.log->RaiseUnseenFailure(*event.work);
}

bool IsEventReady(const Event& event) {
  CheckAwaitable(event);
  if (!event.work->HasEnded()) return false;
  RaiseFailures(event);
  return true;
}

void WaitForEvent(const Event& event, nb::handle timeout) {
  CheckAwaitable(event);
  if (timeout.is_none()) {
    while (!event.work->HasEnded()) event.work->Await({});
  } else if (const double ms = 1000 * static_cast<double>(nb::float_(timeout));
             ms > 0) {
    event.work->Await({.timeout_ms = static_cast<int64_t>(
                           std::ceil(std::min(ms, kMaxTimeoutMs)))});
  }
  if (!event.work->HasEnded()) {
    RaiseAbout(event, {COTERIE_CODE_DEADLINE_EXCEEDED,
                       std::string("the work did not finish within ") +
                           nb::str(timeout).c_str() + " s"});
  }
  RaiseFailures(event);
}

void JoinEvent(const Event& event) {
  CheckAwaitable(event);
  while (!event.work->HasEnded()) event.work->Await({.may_run_work = true});
  RaiseFailures(event);
}

int32_t SourceOfEvent(const Event& event) {
  try {
    if (event.work->event() == nullptr)
      Refuse("the event is not of a recv_tagged");
    return client::Event_GetSource({.event = event.work->event()}).source;
  } catch (const client::Error& error) {
    RaiseAbout(event, error);
  }
}

struct DoneCallback {
  nb::object function;
  nb::object event;

  void Run() const {
    try {
      CallPython(function, event);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(function);
    }
  }
};

// Once Python is exiting, the callback is leaked.
void OnEventDone(Coterie_Error* error, void* user_arg) {
  client::Error_Destroy({.error = error});
  const auto run = [user_arg] {
    std::unique_ptr<DoneCallback>(static_cast<DoneCallback*>(user_arg))->Run();
  };
  EnterPython(run, ThreadState::kKeep);
}

void AddDoneCallback(nb::pointer_and_handle<Event> self,
                     nb::callable function) {
  const Event& event = *self.p;
  CheckAwaitable(event);
  auto callback = std::make_unique<DoneCallback>(
      DoneCallback{std::move(function), nb::borrow(self.h)});
  if (event.work->event() == nullptr) return callback->Run();
  try {
    WithoutGil([&] {
      client::Event_OnReady({.event = event.work->event(),
                             .callback = &OnEventDone,
                             .user_arg = callback.get(),
                             .may_wait = true});
    });
  } catch (const client::Error& error) {
    RaiseAbout(event, error);
  }
  std::ignore = callback.release();
}

// The traceback of a function's exception may lead back to its Event. Arrays
// stay hidden from the collector, which would clear them while they are in use.
int TraverseEvent(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self) && Event::Of(self).work.use_count() == 1)
    Py_VISIT(Event::Of(self).work->exception().ptr());
  return 0;
}

}  // namespace

Work::~Work() {
  if (event_ == nullptr) return;
  // Asking a GPU now could spoil a graph's capture on this thread.
  if (!kept_.empty() && (is_gpu_ || !HasEnded())) {
    Orphans().push_back(std::make_unique<Work>(std::move(*this)));
  } else {
    WithoutGil([&] { event_.reset(); });
  }
}

void Work::Keep(nb::handle owner) {
  if (owner.is_none() || (!kept_.empty() && kept_.back().is(owner))) return;
  kept_.push_back(nb::borrow(owner));
}

void Work::Start(Coterie_Event* event) {
  event_.reset(event);
  start_ = std::chrono::steady_clock::now();
}

void Work::Abandon() { const auto released = std::move(kept_); }

bool Work::HasEnded() {
  if (has_ended_ || event_ == nullptr) return true;
  const auto ask = [event = event_.get()] {
    if (!client::Event_IsReady({.event = event}).is_ready) return false;
    client::Event_Await({.event = event});
    return true;
  };
  try {
    // The CUDA driver may block.
    if (is_gpu_ ? WithoutGil(ask) : ask()) End(std::nullopt);
  } catch (const client::Error& failure) {
    End(failure);
  }
  return has_ended_;
}

void Work::Await(Coterie_Event_Await_Args args) {
  if (has_ended_ || event_ == nullptr) return;
  args.event = event_.get();
  try {
    Interruptibly([&] { client::Event_Await(args); });
    End(std::nullopt);
  } catch (const client::Error&) {
    // The error is a timeout or the work's failure, and this tells which.
    HasEnded();
  }
}

void Work::End(std::optional<client::Error> failure) {
  if (std::exchange(has_ended_, true)) return;
  failure_ = std::move(failure);
  Abandon();
}

void Work::RaiseIfFailed() {
  if (!failure_) return;
  if (exception_.is_valid()) Raise(exception_);
  const nb::object error = ToException(*failure_);
  if (tracker_.is_none()) Raise(error);
  CallPython(tracker_.attr(may_fail_alone_ ? "note_error" : "mark_notified"),
             error);
  Raise(CallPython(tracker_.attr("translate"), error));
}

bool Work::IsFailureKnown() const {
  if (tracker_.is_none()) return false;
  // Python's time.monotonic reads the same clock.
  const std::chrono::duration<double> start = start_.time_since_epoch();
  return nb::cast<bool>(
      CallPython(tracker_.attr("was_notified_since"), start.count()));
}

void StreamLog::Add(std::shared_ptr<Work> work) {
  Sweep();
  unchecked_.push_back(std::move(work));
}

void StreamLog::Forget(const std::shared_ptr<Work>& work) {
  Sweep();
  std::erase(failed_, work);
}

void StreamLog::Sweep() {
  while (!unchecked_.empty()) {
    const std::shared_ptr<Work> work = unchecked_.front();
    if (!work->HasEnded()) return;
    // Another thread may have swept while the work's arrays were freed.
    if (unchecked_.empty() || unchecked_.front() != work) continue;
    unchecked_.pop_front();
    if (work->has_failed()) failed_.push_back(work);
  }
}

void StreamLog::RaiseUnseenFailure(const Work& later) {
  Sweep();
  while (!failed_.empty() &&
         failed_.front()->start_time() <= later.start_time()) {
    const std::shared_ptr<Work> work = std::move(failed_.front());
    failed_.pop_front();
    if (!work->IsFailureKnown()) work->RaiseIfFailed();
  }
}

nb::object Event::Make(nb::handle tracker, bool is_gpu,
                       const char* unready_reason) {
  nb::object object = nb::inst_alloc(event_class);
  new (&Of(object)) Event{.work = std::make_shared<Work>(tracker, is_gpu),
                          .unready_reason = unready_reason};
  nb::inst_mark_ready(object);
  return object;
}

void Event::Start(Coterie_Event* event, std::shared_ptr<StreamLog> stream_log) {
  work->Start(event);
  unready_reason = nullptr;
  log = std::move(stream_log);
  if (log != nullptr) log->Add(work);
  SweepOrphans();
}

void DefineEvent(nb::module_& module) {
  static const PyType_Slot slots[] = {
      {Py_tp_traverse, reinterpret_cast<void*>(&TraverseEvent)}, {}};
  event_class =
      nb::class_<Event>(
          module, "Event", nb::type_slots(slots), nb::pooled(),
          nb::is_weak_referenceable(),
          "Says when a call's work has finished, and keeps its arrays until "
          "then.")
          .def("is_ready", &IsEventReady,
               "Whether the work has finished. If it has failed, this raises "
               "as `wait` does.")
          .def("wait", &WaitForEvent, nb::arg("timeout") = nb::none(),
               "Raises the work's failure. After `timeout` seconds, or Ctrl-C, "
               "the work goes on.")
          .def("join", &JoinEvent,
               "Like `wait`, but this thread may run the stream's queued work "
               "itself, which is quicker. Ctrl-C then cancels its clique.")
          .def("add_done_callback", &AddDoneCallback, nb::arg("function"),
               "Calls `function(event)` on a thread of Coterie's once the work "
               "has ended, in success or failure.")
          .def_prop_ro(
              "source", &SourceOfEvent,
              "The rank whose message a finished `recv_tagged` has got.")
          .release();
}

}  // namespace coterie::python
