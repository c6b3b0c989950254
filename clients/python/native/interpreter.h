// The few functions of CPython that this library calls. They are looked up in
// the running process, so that one binary serves every version of Python.

#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_INTERPRETER_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_INTERPRETER_H_

namespace coterie::python {

struct Object;  // A PyObject.

// Asks the main thread to call `function` when it next checks for signals. The
// caller need not hold the GIL, and keeps `function` alive for good.
extern "C" void CoteriePython_CallSoonOnMainThread(Object* function);

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_INTERPRETER_H_
