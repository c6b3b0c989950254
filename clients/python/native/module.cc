// The extension module coterie._native, which binds the plugin's C table.
#include <nanobind/nanobind.h>

#include "clients/common/api.h"

namespace nb = nanobind;

NB_MODULE(_native, module) {
  // A daemon thread may keep objects past the interpreter's end.
  nb::set_leak_warnings(false);
  module.def("load_plugin",
             [](const nb::bytes& path) { coterie::client::Api(path.c_str()); });
}
