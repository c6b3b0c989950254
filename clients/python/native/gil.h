// Passes control between Python and the plugin: releasing the GIL, calling
// Python, running signal handlers, and entering from the plugin's threads.
//
// Before 3.14, Python ends a daemon thread that asks for the GIL during
// shutdown by unwinding its stack, which would abort the process in C++ code.
// The functions here put such a thread to sleep for good, as 3.14 does.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_GIL_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_GIL_H_

#include <nanobind/nanobind.h>

#include <functional>

namespace coterie::python {

namespace nb = nanobind;

// Releases the GIL for its lifetime.
class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease();

 private:
  PyThreadState* state_;
};

// Every call of the plugin that may wait goes through this, since the plugin's
// threads may need the GIL meanwhile. `function` must not touch Python.
template <typename Function>
auto WithoutGil(const Function& function) {
  const GilRelease release;
  return function();
}

// Like WithoutGil, and runs Python's signal handlers while the main thread is
// asleep in the plugin. An exception in a handler ends the wait, and is thrown.
void Interruptibly(const std::function<void()>& wait);

// The `on_wait` of every client, through which Interruptibly works.
bool RunSignalHandlers(void* unused);

nb::object CallWithObjects(nb::handle function, const nb::tuple& arguments);

// Calls Python code, or throws nb::python_error.
template <typename... Arguments>
nb::object CallPython(nb::handle function, Arguments&&... arguments) {
  return CallWithObjects(function,
                         nb::make_tuple(std::forward<Arguments>(arguments)...));
}

// A name in one of the package's Python modules. It is never freed.
nb::handle Import(const char* module, const char* name);

// What a thread that Python does not know does with its Python state.
enum class ThreadState {
  kDiscard,
  // Later entries are many times cheaper, but the thread needs the GIL to end.
  kKeep,
};

// Runs `body` with the GIL, on any thread. `body` must not throw. Returns
// false, and runs nothing, once Python has begun to exit.
bool EnterPython(const std::function<void()>& body,
                 ThreadState state = ThreadState::kDiscard);

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_GIL_H_
