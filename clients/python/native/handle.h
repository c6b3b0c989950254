// Python's ownership of the plugin's handles. The GIL protects all of it.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_HANDLE_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_HANDLE_H_

#include <type_traits>
#include <utility>

#include "clients/python/native/gil.h"
#include "coterie/coterie.hpp"

namespace coterie::python {

// A Python object that destroys one handle when it is collected.
class Resource {
 public:
  // `Owner` is such as client::Clique.
  template <typename Owner>
  static nb::object Adopt(typename Owner::pointer address) {
    return nb::cast(new Resource(address, &Destroy<Owner>),
                    nb::rv_policy::take_ownership);
  }

  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  ~Resource();

  void* address() const { return address_; }
  template <typename Owner>
  bool Holds() const {
    return destroy_ == &Destroy<Owner>;
  }

 private:
  Resource(void* address, void (*destroy)(void*))
      : address_(address), destroy_(destroy) {}

  template <typename Owner>
  static void Destroy(void* address) {
    const Owner owner(static_cast<typename Owner::pointer>(address));
  }

  void* address_;
  void (*destroy_)(void*);
};

// Keeps a handle alive during a call, even if another thread closes it. A
// temporary is enough, since it lasts to the end of the statement.
template <typename Owner>
struct Pinned {
  nb::object resource;
  typename Owner::pointer address = nullptr;
};

// The base of the classes that have `close`. It shares a Resource.
class Handle {
 public:
  explicit Handle(nb::object resource)
      : resource_(&nb::cast<Resource&>(resource)),
        reference_(std::move(resource)) {}

  // Throws FAILED_PRECONDITION after Close.
  template <typename Owner>
  Pinned<Owner> Pin() const {
    if (resource_ == nullptr || !resource_->Holds<Owner>()) RefuseUse();
    return {reference_,
            static_cast<typename Owner::pointer>(resource_->address())};
  }

  // The handle as a number, which keeps the Resource alive.
  nb::object Address() const;

  void Close();
  bool is_closed() const { return resource_ == nullptr; }

 private:
  [[noreturn]] void RefuseUse() const;

  const Resource* resource_;
  nb::object reference_;
};

// Calls a function of the plugin's C++ wrapper without the GIL.
template <typename Args>
Args CallPlugin(Args (*function)(Args), std::type_identity_t<Args> args) {
  return WithoutGil([&] { return function(args); });
}

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_HANDLE_H_
