// Reads a torch tensor through DLPack's table of C functions, which takes a
// fraction of the time that asking for each property from Python does.
#include <cstdint>
#include <utility>

#include "clients/python/native/array.h"
#include "clients/python/native/module.h"

namespace coterie::python {
namespace {

// The start of DLPackExchangeAPI, as its major version 1 lays it out.
struct ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  const void* previous_version;
  const void* unused_functions[3];
  // Returns 0, or -1 with Python's exception set. The view owns nothing.
  int (*view_object)(PyObject* object, nb::dlpack::dltensor* view);
};

class TensorReader {
 public:
  explicit TensorReader(nb::tuple classes) : classes_(std::move(classes)) {
    const nb::object capsule = classes_[0].attr("__dlpack_c_exchange_api__");
    api_ = static_cast<const ExchangeApi*>(
        PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (api_ == nullptr) throw nb::python_error();
    if (api_->major_version != 1 || api_->view_object == nullptr)
      throw nb::import_error("this torch has an unknown version of DLPack");
  }

  nb::object Read(nb::handle tensor) const {
    if (!IsOfAClass(tensor)) return nb::none();
    nb::dlpack::dltensor view;
    if (api_->view_object(tensor.ptr(), &view) != 0) {
      PyErr_Clear();
      return nb::none();
    }
    Array array = {
        .address = reinterpret_cast<uintptr_t>(view.data) + view.byte_offset,
        .size = 1,
        .type = FindElementType(view.dtype)};
    for (int axis = view.ndim - 1; axis >= 0; --axis) {
      if (view.shape[axis] != 1 &&
          view.strides[axis] != static_cast<int64_t>(array.size))
        return nb::none();
      array.size *= view.shape[axis];
    }
    if (view.device.device_type == nb::device::cuda::value) {
      array.device_ordinal = view.device.device_id;
    } else if (view.device.device_type != nb::device::cpu::value) {
      return nb::none();
    }
    // DLPack does not show a lazy negation or conjugation. A lazy zero has no
    // address.
    const bool is_complex =
        view.dtype.code ==
        static_cast<uint8_t>(nb::dlpack::dtype_code::Complex);
    if (view.data == nullptr || array.type == nullptr || is_complex ||
        tensor.attr(is_neg_)().is(nb::bool_(true)))
      return nb::none();
    array.owner = tensor.attr(untyped_storage_)();
    return nb::cast(std::move(array));
  }

 private:
  bool IsOfAClass(nb::handle tensor) const {
    for (const nb::handle each : classes_) {
      if (tensor.type().is(each)) return true;
    }
    return false;
  }

  nb::tuple classes_;
  const ExchangeApi* api_;
  nb::object is_neg_ = nb::steal(PyUnicode_InternFromString("is_neg"));
  nb::object untyped_storage_ =
      nb::steal(PyUnicode_InternFromString("untyped_storage"));
};

}  // namespace

void DefineTensorReader(nb::module_& module) {
  nb::class_<TensorReader>(module, "TensorReader")
      .def(nb::init<nb::tuple>(), nb::arg("classes"),
           "It reads only tensors of exactly these classes.")
      .def("read", &TensorReader::Read,
           "The Array of a tensor whose memory holds its real elements in "
           "order, or else None. The Array keeps the tensor's storage.");
}

}  // namespace coterie::python
