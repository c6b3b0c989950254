// Binds Array, and reads other libraries' arrays.
#include "clients/python/native/array.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <string>
#include <string_view>

#include "clients/python/native/module.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

constexpr char kNotContiguous[] =
    "the array is not C-contiguous; pass a contiguous copy";

nb::handle array_class;
nb::handle export_function;

// Finds the type for a format of the module `struct`, or returns null.
const ElementType* TypeOfFormat(std::string_view format, size_t item_size) {
  using Code = nb::dlpack::dtype_code;
  const auto is_one_of = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format[0]) != letters.npos;
  };
  const auto of = [&](Code code) {
    return FindElementType(
        {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * item_size), 1});
  };
  const char* native =
      std::endian::native == std::endian::little ? "@=<" : "@=>!";
  format.remove_prefix(
      std::min(format.find_first_not_of(native), format.size()));
  if (is_one_of("efd")) return of(Code::Float);
  if (is_one_of("bhilqn")) return of(Code::Int);
  if (is_one_of("BHILQNc")) return of(Code::UInt);
  if (format == "?") return of(Code::Bool);
  return format == "Zf" || format == "Zd" ? of(Code::Complex) : nullptr;
}

// nanobind's ndarray would not say why it refuses a buffer.
Array ArrayOfView(nb::object view) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(view.ptr(), &buffer, PyBUF_FULL_RO) != 0)
    throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(
      &buffer, &PyBuffer_Release);
  const ElementType* type = TypeOfFormat(buffer.format, buffer.itemsize);
  if (type == nullptr) {
    Refuse(std::string("Coterie has no type for elements of the format '") +
           buffer.format + "'");
  }
  if (!PyBuffer_IsContiguous(&buffer, 'C')) Refuse(kNotContiguous);
  return {.address = reinterpret_cast<uintptr_t>(buffer.buf),
          .size = static_cast<uint64_t>(buffer.len / buffer.itemsize),
          .type = type,
          .is_writable = !buffer.readonly,
          .owner = std::move(view)};
}

Array ArrayOfCapsule(nb::handle capsule, bool is_on_gpu, bool is_mutable) {
  using Tensor = nb::ndarray<nb::c_contig, nb::ro>;
  // A cast that fails leaves the capsule unused.
  auto tensor = std::make_unique<Tensor>();
  nb::ndarray<nb::c_contig> writable;
  if (nb::try_cast(capsule, writable, /*convert=*/false)) {
    *tensor = Tensor(writable);
  } else if (!nb::try_cast(capsule, *tensor, /*convert=*/false)) {
    Refuse(kNotContiguous);
  }
  const nb::dlpack::dtype dtype = tensor->dtype();
  Array array = {.address = reinterpret_cast<uintptr_t>(tensor->data()),
                 .size = tensor->size(),
                 .type = FindElementType(dtype),
                 .is_writable = is_mutable && writable.is_valid()};
  if (array.type == nullptr) {
    Refuse("Coterie has no type for DLPack's code " +
           std::to_string(dtype.code) + " of " + std::to_string(dtype.bits) +
           " bits");
  }
  if (is_on_gpu) array.device_ordinal = tensor->device_id();
  array.owner = nb::capsule(tensor.release(), [](void* kept) noexcept {
    delete static_cast<Tensor*>(kept);
  });
  return array;
}

bool IsArray(nb::handle source) {
  return PyObject_TypeCheck(source.ptr(), reinterpret_cast<PyTypeObject*>(
                                              array_class.ptr())) &&
         nb::inst_ready(source);
}

Array ArrayOf(nb::handle source, uintptr_t cuda_stream) {
  if (IsArray(source)) return *nb::inst_ptr<Array>(source);
  nb::object buffer_error = nb::none();
  if (PyObject_CheckBuffer(source.ptr())) {
    if (PyObject* view = PyMemoryView_FromObject(source.ptr()))
      return ArrayOfView(nb::steal(view));
    buffer_error = nb::borrow(nb::python_error().value());
  }
  const nb::object exported =
      CallPython(export_function, source, cuda_stream, buffer_error);
  return ArrayOfCapsule(exported[0], nb::cast<bool>(exported[1]),
                        nb::cast<bool>(exported[2]));
}

std::string DescribeDevice(std::optional<int32_t> ordinal) {
  return ordinal ? "GPU " + std::to_string(*ordinal) : "the CPU";
}

// The limit keeps the size in bytes from overflowing.
uint64_t NumElements(nb::handle size) {
  const auto number = Integer<int64_t>(size);
  if (number < 0 || number >= int64_t{1} << 59)
    Refuse("an array cannot have " + std::to_string(number) + " elements");
  return number;
}

Array PartOfArray(const Array& array, nb::handle start, nb::handle size) {
  const auto first = Integer<int64_t>(start);
  const auto count = Integer<int64_t>(size);
  const auto total = static_cast<int64_t>(array.size);
  if (first < 0 || count < 0 || count > total - first) {
    Refuse(std::to_string(count) + " elements from " + std::to_string(first) +
           " on are not among " + std::to_string(total));
  }
  Array part = array;
  part.address += first * array.type->size();
  part.size = count;
  return part;
}

// An owner may refer to its Array, so the collector must see that reference.
int TraverseArray(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Array>(self)->owner.ptr());
  return 0;
}

int ClearArray(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<Array>(self)->owner = nb::none();
  return 0;
}

}  // namespace

Array TakeArray(nb::handle source, std::optional<int32_t> device_ordinal,
                uintptr_t cuda_stream, bool is_written) {
  Array array = ArrayOf(source, cuda_stream);
  if (array.device_ordinal != device_ordinal && array.size != 0) {
    Refuse("the array is on " + DescribeDevice(array.device_ordinal) +
           ", but the rank is on " + DescribeDevice(device_ordinal));
  }
  if (is_written && !array.is_writable)
    Refuse("the call would write to a read-only array");
  return array;
}

void DefineArray(nb::module_& module) {
  using nb::arg;
  using nb::handle;
  export_function = Import("coterie._dlpack", "export");
  static const PyType_Slot slots[] = {
      {Py_tp_traverse, reinterpret_cast<void*>(&TraverseArray)},
      {Py_tp_clear, reinterpret_cast<void*>(&ClearArray)},
      {}};
  array_class =
      nb::class_<Array>(module, "Array", nb::type_slots(slots), nb::pooled(),
                        "Contiguous elements. Make one to pass memory by its "
                        "address, or as another type.")
          .def(
              "__init__",
              [](Array* self, handle address, handle size, handle dtype,
                 handle device_ordinal, nb::object owner, handle is_writable) {
                new (self) Array{Integer<uintptr_t>(address),
                                 NumElements(size),
                                 &ElementTypeNamed(dtype),
                                 OptionalInteger<int32_t>(device_ordinal),
                                 IsTrue(is_writable),
                                 std::move(owner)};
              },
              arg("address"), arg("size"), arg("dtype"),
              arg("device_ordinal") = nb::none(), nb::kw_only(),
              arg("owner") = nb::none(), arg("is_writable") = true)
          .def_rw("address", &Array::address)
          .def_prop_rw(
              "size", [](const Array& self) { return self.size; },
              [](Array& self, handle size) { self.size = NumElements(size); },
              "The number of elements.")
          .def_prop_rw(
              "dtype", [](const Array& self) { return self.type->name; },
              [](Array& self, handle name) {
                self.type = &ElementTypeNamed(name);
              },
              R"(Such as "f32", "bf16" or "s64".)")
          .def_rw("device_ordinal", &Array::device_ordinal,
                  nb::for_setter(arg().none()), "None for host memory.")
          .def_rw("owner", &Array::owner, nb::for_setter(arg().none()),
                  "The object that keeps the memory alive.")
          .def_rw("is_writable", &Array::is_writable)
          .def_prop_ro("nbytes", &Array::nbytes)
          .def("part", &PartOfArray, arg("start"), arg("size"),
               "The `size` elements from `start` on, with the same owner.")
          .def_static(
              "of",
              [](handle source, handle cuda_stream) {
                if (IsArray(source)) return nb::borrow(source);
                return nb::cast(
                    ArrayOf(source, Integer<uintptr_t>(cuda_stream)));
              },
              arg("source").none(), nb::kw_only(), arg("cuda_stream") = 0,
              "The producer of a GPU's array makes `cuda_stream` wait for its "
              "contents.")
          .release();

  module.def(
      "take",
      [](handle source, std::optional<int32_t> device_ordinal,
         uintptr_t cuda_stream, bool is_written) {
        return TakeArray(source, device_ordinal, cuda_stream, is_written);
      },
      arg("source").none(), arg("device_ordinal").none(), arg("cuda_stream"),
      arg("is_written"));
}

}  // namespace coterie::python
