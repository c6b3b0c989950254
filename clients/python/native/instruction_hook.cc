// Binds the functions of CPython that interrupt other threads.
#include "clients/python/native/instruction_hook.h"

#include "clients/python/native/gil.h"
#include "clients/python/native/module.h"

namespace coterie::python {
namespace {

// Returns 0, or -1 with Python's exception set.
int CallAndDropResult(void* function) {
  PyObject* result = PyObject_CallNoArgs(static_cast<PyObject*>(function));
  Py_XDECREF(result);
  return result == nullptr ? -1 : 0;
}

// A null `exception_class` withdraws the exception.
void PostException(unsigned long thread, nb::handle exception_class) {
  PyThreadState_SetAsyncExc(thread, exception_class.ptr());
}

// A callback for sys.monitoring that calls `hook`.
nb::object MakeMonitoringCallback(const nb::object& hook) {
  return nb::cpp_function([hook](const nb::args&) {
    // An exception that was posted to this thread would be raised as the hook
    // starts, before the hook could check that this is a good place for it.
    PostException(PyThread_get_thread_ident(), nullptr);
    CallPython(hook);
  });
}

#if PY_VERSION_HEX < 0x030C0000
int OnTraceEvent(PyObject* hook, PyFrameObject* /*frame*/, int event,
                 PyObject* /*value*/) {
  if (event != PyTrace_LINE && event != PyTrace_OPCODE) return 0;
  return CallAndDropResult(hook);
}

// Python 3.10 and 3.11 have no public way to trace another thread.
void TraceAllThreads(nb::handle hook) {
  const bool is_on = !hook.is_none();
  for (PyThreadState* thread =
           PyInterpreterState_ThreadHead(PyInterpreterState_Get());
       thread != nullptr; thread = PyThreadState_Next(thread)) {
    _PyEval_SetTrace(thread, is_on ? &OnTraceEvent : nullptr,
                     is_on ? hook.ptr() : nullptr);
  }
}
#endif

}  // namespace

void CallSoonOnMainThread(nb::handle function) {
  Py_AddPendingCall(&CallAndDropResult, function.ptr());
}

void DefineInstructionHook(nb::module_& module) {
  module.def("call_soon_on_main_thread", &CallSoonOnMainThread);
  module.def("post_exception", &PostException);
  module.def("withdraw_exception",
             [](unsigned long thread) { PostException(thread, nullptr); });
  module.def("make_monitoring_callback", &MakeMonitoringCallback);
#if PY_VERSION_HEX < 0x030C0000
  module.def("trace_all_threads", &TraceAllThreads, nb::arg("hook").none());
#endif
}

}  // namespace coterie::python
