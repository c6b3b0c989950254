// Finds the memory of an array, through the buffer protocol or DLPack. Nothing
// is copied.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_ARRAY_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_ARRAY_H_

#include <cstdint>
#include <optional>

#include "clients/python/native/names.h"

namespace coterie::python {

// The class coterie.Array.
struct Array {
  uintptr_t address = 0;
  uint64_t size = 0;  // In elements.
  const ElementType* type = nullptr;
  std::optional<int32_t> device_ordinal;  // None for host memory.
  bool is_writable = true;
  nb::object owner = nb::none();

  void* data() const { return reinterpret_cast<void*>(address); }
  size_t nbytes() const { return size * type->size(); }
  Coterie_ConstBuffer input() const { return {data(), nbytes()}; }
  Coterie_Buffer output() const { return {data(), nbytes()}; }
};

// Gives the Array of `source`, or refuses it if a rank on that device cannot
// use it. The producer of a GPU's array makes `cuda_stream` wait for its
// contents.
Array TakeArray(nb::handle source, std::optional<int32_t> device_ordinal,
                uintptr_t cuda_stream, bool is_written);

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_ARRAY_H_
