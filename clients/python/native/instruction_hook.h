// The native half of coterie/_instruction_hook.py.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_INSTRUCTION_HOOK_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_INSTRUCTION_HOOK_H_

#include <nanobind/nanobind.h>

namespace coterie::python {

// Asks the main thread to call `function` when it next checks for signals. The
// caller need not hold the GIL, and keeps `function` alive for good.
void CallSoonOnMainThread(nanobind::handle function);

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_INSTRUCTION_HOOK_H_
