// The extension module coterie._native, which binds the plugin's C table.
#include "clients/python/native/module.h"

#include "coterie/coterie.hpp"

NB_MODULE(_native, module) {
  namespace python = coterie::python;
  // A daemon thread may keep objects past the interpreter's end.
  nanobind::set_leak_warnings(false);
  module.def("load_plugin", [](const nanobind::bytes& path) {
    coterie::client::Api(path.c_str());
  });
  python::DefineErrors(module);
  python::DefineCallbackGuard(module);
  python::DefineNames(module);
  python::DefineHandle(module);
  python::DefineArray(module);
  python::DefineTorch(module);
  python::DefineEvent(module);
  python::DefineExit(module);
  python::DefineStream(module);
  python::DefineClient(module);
  python::DefineClique(module);
  python::DefineCommunicator(module);
  python::DefineMemory(module);
  python::DefineProgram(module);
  python::DefineFailureQueue(module);
  python::DefineInstructionHook(module);
  python::DefineXla(module);
}
