// The names by which Python gives the header's constants, such as "f32".
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_NAMES_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_NAMES_H_

#include <nanobind/ndarray.h>

#include <cstddef>

#include "clients/python/native/gil.h"
#include "coterie/coterie.hpp"

namespace coterie::python {

struct ElementType {
  const char* name;
  Coterie_ElementType value;
  nb::dlpack::dtype dlpack;

  size_t size() const { return dlpack.bits * dlpack.lanes / 8; }
};

// Returns null if Coterie has no such type.
const ElementType* FindElementType(nb::dlpack::dtype dlpack);

// These refuse an unknown name. Case, spaces, "-" and "_" do not matter.
const ElementType& ElementTypeNamed(nb::handle name);
Coterie_Reduction ReductionNamed(nb::handle name);

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_NAMES_H_
