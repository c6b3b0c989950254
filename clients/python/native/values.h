// Converts numbers, text and lists between Python and the C ABI. nanobind's own
// conversions would raise TypeError for a number that is merely out of range.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_VALUES_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_VALUES_H_

#include <cstring>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "clients/python/native/errors.h"

namespace coterie::python {

// Takes whatever has `__index__`, such as NumPy's integers.
template <typename T>
T Integer(nb::handle value) {
  T number = 0;
  if (nb::try_cast(value, number, /*convert=*/false)) return number;
  const nb::object index = nb::steal(PyNumber_Index(value.ptr()));
  if (!index.is_valid()) throw nb::python_error();
  if (!nb::try_cast(index, number))
    Refuse(std::string(nb::str(index).c_str()) + " is out of range");
  return number;
}

template <typename T>
std::optional<T> OptionalInteger(nb::handle value) {
  return value.is_none() ? std::nullopt : std::optional(Integer<T>(value));
}

// None gives an empty vector, whose data is null.
template <typename T>
std::vector<T> Integers(nb::handle values) {
  std::vector<T> numbers;
  if (values.is_none()) return numbers;
  for (const nb::handle value : values) numbers.push_back(Integer<T>(value));
  return numbers;
}

inline bool IsTrue(nb::handle value) {
  return static_cast<bool>(nb::bool_(value));
}

template <typename T>
const T* PointerOrNull(const std::optional<T>& value) {
  return value ? &*value : nullptr;
}

// The contents of a `bytes`, which last as long as it does.
inline const char* CString(nb::handle bytes) {
  const char* text = PyBytes_AsString(bytes.ptr());
  if (text == nullptr) throw nb::python_error();
  return text;
}

// The plugin's text may quote bytes that are not UTF-8, such as a file's name.
inline nb::object Text(const char* text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text, std::strlen(text), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

inline nb::object AddressOrNone(const void* address) {
  if (address == nullptr) return nb::none();
  return nb::int_(reinterpret_cast<uintptr_t>(address));
}

inline nb::object ToPython(const Coterie_Capability& capability) {
  return nb::make_tuple(Text(capability.name), capability.is_available,
                        Text(capability.detail));
}
inline nb::object ToPython(void* address) { return AddressOrNone(address); }
template <typename T>
  requires std::is_integral_v<T>
nb::object ToPython(T number) {
  return nb::int_(number);
}

template <typename T>
nb::tuple TupleOf(const T* values, size_t size) {
  nb::list items;
  for (size_t i = 0; i < size; ++i) items.append(ToPython(values[i]));
  return nb::tuple(items);
}

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_VALUES_H_
