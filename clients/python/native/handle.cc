// Binds Resource and Handle.
#include "clients/python/native/handle.h"

#include <string>

#include "clients/python/native/module.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

// A subclass of int that can have attributes.
nb::handle address_class;

std::string ClassNameOf(nb::handle object) {
  return nb::str(object.type().attr("__name__")).c_str();
}

// A subclass's attributes are freed before its base, but the handle may be
// using them. So the handle is destroyed first.
void FinalizeHandle(PyObject* self) {
  const nb::error_scope pending_error;
  if (nb::inst_ready(self)) nb::inst_ptr<Handle>(self)->Close();
}

}  // namespace

Resource::~Resource() {
  // The interpreter's shutdown frees objects in any order, even memory that a
  // GPU is using. Exiting with live handles is safe.
  if (Py_IsInitialized()) WithoutGil([&] { destroy_(address_); });
}

nb::object Handle::Address() const {
  if (resource_ == nullptr) RefuseUse();
  const nb::object lifetime = reference_;
  nb::object address = address_class(AddressOrNone(resource_->address()));
  address.attr("lifetime") = lifetime;
  return address;
}

void Handle::Close() {
  // Other threads run during the destruction, and must find the handle closed.
  resource_ = nullptr;
  const nb::object last_reference = std::move(reference_);
}

void Handle::RefuseUse() const {
  const std::string name = ClassNameOf(nb::find(this));
  if (resource_ != nullptr)
    throw nb::type_error(("a " + name + " is the wrong class here").c_str());
  throw client::Error(COTERIE_CODE_FAILED_PRECONDITION,
                      "the " + name + " has been closed");
}

void DefineHandle(nb::module_& module) {
  const nb::handle type_class = &PyType_Type;
  address_class =
      type_class("Address", nb::make_tuple(nb::handle(&PyLong_Type)),
                 nb::dict())
          .release();

  const nb::class_<Resource> resource(module, "Resource",
                                      nb::is_weak_referenceable());

  static const PyType_Slot slots[] = {
      {Py_tp_finalize, reinterpret_cast<void*>(&FinalizeHandle)}, {}};
  nb::class_<Handle>(
      module, "Handle", nb::type_slots(slots),
      "Owns a handle of the plugin's, until `close` or until it is collected.")
      .def(nb::init<nb::object>())
      .def_prop_ro("handle", &Handle::Address,
                   "The C handle, for native code. It is not destroyed while "
                   "this number is kept.")
      .def_prop_ro("_is_closed", &Handle::is_closed)
      .def("close", &Handle::Close,
           "Never waits for another rank. Another thread's call keeps the "
           "handle until it ends.")
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Handle& self, const nb::args&) { self.Close(); })
      .def("__reduce__", [](nb::handle self) {
        throw nb::type_error(
            ("a " + ClassNameOf(self) + " cannot be copied or pickled")
                .c_str());
      });
}

}  // namespace coterie::python
