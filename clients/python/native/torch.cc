// The parts of the PyTorch adapter that would take most of a small call's time
// if they were written in Python. They use torch only through Python and
// DLPack.
#include <cstdint>
#include <utility>

#include "clients/python/native/array.h"
#include "clients/python/native/module.h"

namespace coterie::python {
namespace {

nb::object Interned(const char* name) {
  return nb::steal(PyUnicode_InternFromString(name));
}

// The start of DLPackExchangeAPI, as its major version 1 lays it out.
struct ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  const void* previous_version;
  const void* unused_functions[3];
  // Returns 0, or -1 with Python's exception set. The view owns nothing.
  int (*view_object)(PyObject* object, nb::dlpack::dltensor* view);
};

// Reads a tensor through DLPack's table of C functions.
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
        tensor.attr(is_neg_)().is(nb::bool_(true)) ||
        IsNarrowerThanItsByte(tensor, *array.type))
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

  // torch describes int1 to int7 as int8, and uint1 to uint7 as uint8.
  bool IsNarrowerThanItsByte(nb::handle tensor, const ElementType& type) const {
    if (type.value != COTERIE_TYPE_S8 && type.value != COTERIE_TYPE_U8)
      return false;
    return !tensor.attr(dtype_).is(type.value == COTERIE_TYPE_S8 ? int8_
                                                                 : uint8_);
  }

  nb::tuple classes_;
  const ExchangeApi* api_;
  nb::handle int8_ = Import("torch", "int8");
  nb::handle uint8_ = Import("torch", "uint8");
  nb::object dtype_ = Interned("dtype");
  nb::object is_neg_ = Interned("is_neg");
  nb::object untyped_storage_ = Interned("untyped_storage");
};

// Makes torch's commonest call on the CPU: an all-reduce of one ordinary
// tensor, while no profiler is on. It does what CpuRunner's `run` and `start`
// would do.
struct AllReduceShortcut {
  // Returns NotImplemented, and does nothing, for any other call.
  nb::object Call(nb::handle tensors, nb::handle options) {
    if (!options.type().is(options_class) ||
        !PyList_CheckExact(tensors.ptr()) || PyList_Size(tensors.ptr()) != 1 ||
        !profiler.attr(is_profiling_name).is(Py_False))
      return nb::not_implemented();
    const nb::object array = reader.Read(PyList_GetItem(tensors.ptr(), 0));
    if (array.is_none() || nb::inst_ptr<Array>(array)->device_ordinal)
      return nb::not_implemented();
    const nb::int_ number(nb::hash(options.attr(reduce_op_name)));
    const nb::handle reduction = PyDict_GetItem(reductions.ptr(), number.ptr());
    if (!reduction.is_valid()) return nb::not_implemented();
    const bool is_async = options.attr(async_op_name).is(Py_True);

    CallPython(acquire);
    nb::object outcome;
    try {
      outcome = Launch(tensors, array, reduction, is_async);
    } catch (...) {
      release();
      throw;
    }
    release();
    return outcome;
  }

  nb::object Launch(nb::handle tensors, nb::handle array, nb::handle reduction,
                    bool is_async) {
    if (is_async) {
      last_queued = queued(array, nb::arg("reduction") = reduction);
      return CallPython(work_class, tensors, last_queued);
    }
    // The runner must wait for the queued copies first.
    if (!last_queued.is_none()) return nb::not_implemented();
    blocking(array, nb::arg("reduction") = reduction);
    return nb::none();
  }

  TensorReader reader;
  nb::object options_class;
  nb::dict reductions;  // Coterie's name for each hash of a ReduceOp.
  nb::object profiler;  // The module torch.autograd.profiler.
  nb::object work_class;
  nb::object acquire;  // These two are methods of the runner's lock.
  nb::object release;
  nb::object blocking;  // These two are communicators' methods `all_reduce`.
  nb::object queued;
  nb::object last_queued = nb::none();
  nb::object is_profiling_name = Interned("_is_profiler_enabled");
  nb::object reduce_op_name = Interned("reduceOp");
  nb::object async_op_name = Interned("asyncOp");
};

}  // namespace

void DefineTorch(nb::module_& module) {
  using nb::arg;
  using nb::object;
  nb::class_<TensorReader>(module, "TensorReader")
      .def(nb::init<nb::tuple>(), nb::arg("classes"),
           "It reads only tensors of exactly these classes.")
      .def("read", &TensorReader::Read,
           "The Array of a tensor whose memory holds its real elements in "
           "order, or else None. The Array keeps the tensor's storage.");
  nb::class_<AllReduceShortcut>(module, "AllReduceShortcut")
      .def(nb::init<const TensorReader&, object, nb::dict, object, object,
                    object, object, object, object>(),
           arg("reader"), arg("options_class"), arg("reductions"),
           arg("profiler"), arg("work_class"), arg("acquire"), arg("release"),
           arg("blocking"), arg("queued"))
      .def_rw("last_queued", &AllReduceShortcut::last_queued,
              nb::for_setter(arg().none()),
              "The latest event of the runner's stream, until the runner has "
              "waited for it.")
      .def("call", &AllReduceShortcut::Call, arg("tensors"),
           arg("options").none());
}

}  // namespace coterie::python
