// The parts of the extension module. Each is defined in the file of its name.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_MODULE_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_MODULE_H_

#include <nanobind/nanobind.h>

namespace coterie::python {

void DefineArray(nanobind::module_& module);
void DefineCallbackGuard(nanobind::module_& module);  // In gil.cc.
void DefineClient(nanobind::module_& module);
void DefineClique(nanobind::module_& module);
void DefineCommunicator(nanobind::module_& module);
void DefineErrors(nanobind::module_& module);
void DefineEvent(nanobind::module_& module);
void DefineExit(nanobind::module_& module);
void DefineFailureQueue(nanobind::module_& module);
void DefineHandle(nanobind::module_& module);
void DefineInstructionHook(nanobind::module_& module);
void DefineMemory(nanobind::module_& module);
void DefineNames(nanobind::module_& module);
void DefineProgram(nanobind::module_& module);
void DefineStream(nanobind::module_& module);
void DefineTorch(nanobind::module_& module);
void DefineXla(nanobind::module_& module);  // In xla/handlers.cc.

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_MODULE_H_
