// Guards each passage into the interpreter against its shutdown.
#include "clients/python/native/gil.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "clients/python/native/module.h"
#include "coterie/coterie.hpp"

namespace coterie::python {
namespace {

// Calls a function of Python's that may take the GIL. It is never inlined,
// since a noexcept caller could drop the destructor below.
template <typename Function>
[[gnu::noinline]] void SleepIfUnwound(const Function& function) {
  struct Sleeper {
    bool has_returned = false;
    ~Sleeper() {
      while (!has_returned) pause();
    }
  } sleeper;
  function();
  sleeper.has_returned = true;
}

// Holds the GIL for its lifetime.
class GilHold {
 public:
  GilHold() {
    SleepIfUnwound([&] { state_ = PyGILState_Ensure(); });
  }
  GilHold(const GilHold&) = delete;
  GilHold& operator=(const GilHold&) = delete;
  ~GilHold() {
    SleepIfUnwound([&] { PyGILState_Release(state_); });
  }

 private:
  PyGILState_STATE state_;
};

// Holds a reference to this thread's Python state. It is made with the GIL.
struct ThreadStateKeeper {
  ThreadStateKeeper() { PyGILState_Ensure(); }
  ~ThreadStateKeeper() {
    EnterPython([] { PyGILState_Release(PyGILState_LOCKED); });
  }
};

// Where this thread's innermost Interruptibly keeps a handler's exception.
thread_local std::optional<nb::python_error>* interruption = nullptr;

std::atomic<bool> is_python_exiting = false;
std::atomic<int> num_callbacks_running = 0;

// Waits for running callbacks, but only briefly: a stuck callback must not keep
// the process from ending.
void CloseCallbacks() {
  using std::chrono::steady_clock;
  is_python_exiting = true;
  const GilRelease release;
  const auto give_up = steady_clock::now() + std::chrono::seconds(2);
  while (num_callbacks_running > 0 && steady_clock::now() < give_up)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

GilRelease::~GilRelease() {
  SleepIfUnwound([&] { PyEval_RestoreThread(state_); });
}

void Interruptibly(const std::function<void()>& wait) {
  struct Scope {
    std::optional<nb::python_error> raised;
    // A signal handler may make a call of its own.
    std::optional<nb::python_error>* outer =
        std::exchange(interruption, &raised);
    ~Scope() { interruption = outer; }
  } scope;
  try {
    WithoutGil(wait);
  } catch (const client::Error&) {
    if (!scope.raised) throw;
  }
  if (scope.raised) throw nb::python_error(*std::move(scope.raised));
}

bool RunSignalHandlers(void* /*unused*/) {
  // Python runs handlers only on the main thread, so no other takes the GIL.
  if (interruption == nullptr || gettid() != getpid()) return false;
  const GilHold hold;
  if (!*interruption && PyErr_CheckSignals() != 0) interruption->emplace();
  return interruption->has_value();
}

nb::object CallWithObjects(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = nullptr;
  SleepIfUnwound(
      [&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::handle Import(const char* module, const char* name) {
  return nb::getattr(nb::module_::import_(module), name).release();
}

bool EnterPython(const std::function<void()>& body, ThreadState state) {
  // Either CloseCallbacks sees this count, or this thread sees its flag.
  ++num_callbacks_running;
  const bool may_enter = !is_python_exiting;
  if (may_enter) {
    const bool has_state = PyGILState_GetThisThreadState() != nullptr;
    const GilHold hold;
    if (!has_state && state == ThreadState::kKeep) {
      thread_local const ThreadStateKeeper keeper;
    }
    body();
  }
  --num_callbacks_running;
  return may_enter;
}

void DefineCallbackGuard(nb::module_& module) {
  module.def("close_callbacks", &CloseCallbacks);
  // A forked child has none of the threads that were in a callback.
  pthread_atfork(nullptr, nullptr, [] { num_callbacks_running = 0; });
}

}  // namespace coterie::python
