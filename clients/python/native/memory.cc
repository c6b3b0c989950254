// The plugin's calls behind coterie.Allocation, SymmetricMemory and Signals.
#include <nanobind/ndarray.h>

#include "clients/python/native/array.h"
#include "clients/python/native/handle.h"
#include "clients/python/native/module.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

nb::tuple Allocate(const Handle& client, nb::handle size,
                   nb::handle device_ordinal) {
  const auto made =
      CallPlugin(client::Allocation_Create,
                 {.client = client.Pin<client::Client>().address,
                  .size = Integer<size_t>(size),
                  .device_ordinal = Integer<int32_t>(device_ordinal)});
  return nb::make_tuple(Resource::Adopt<client::Allocation>(made.allocation),
                        reinterpret_cast<uintptr_t>(made.data));
}

nb::object ViewOfBytes(const Array& array) {
  return nb::ndarray<nb::memview, uint8_t>(array.data(), {array.nbytes()},
                                           array.owner)
      .cast(nb::rv_policy::reference);
}

nb::object RegisterMemory(const Handle& communicator, const Array& array) {
  return Resource::Adopt<client::SymmetricMemory>(
      CallPlugin(
          client::SymmetricMemory_Create,
          {.communicator = communicator.Pin<client::Communicator>().address,
           .range = array.output()})
          .symmetric_memory);
}

nb::tuple DescribeRegistration(const Handle& memory) {
  const auto pinned = memory.Pin<client::SymmetricMemory>();
  const auto info = CallPlugin(client::SymmetricMemory_GetInfo,
                               {.symmetric_memory = pinned.address});
  return nb::make_tuple(TupleOf(info.peer_addresses, info.num_ranks),
                        AddressOrNone(info.multimem_address));
}

nb::object CreateSignals(const Handle& communicator, nb::handle num_signals) {
  return Resource::Adopt<client::Signals>(
      CallPlugin(
          client::Signals_Create,
          {.communicator = communicator.Pin<client::Communicator>().address,
           .num_signals = Integer<int32_t>(num_signals)})
          .signals);
}

}  // namespace

void DefineMemory(nb::module_& module) {
  module.def("allocate", &Allocate);
  module.def("view_of_bytes", &ViewOfBytes);
  module.def("register_memory", &RegisterMemory);
  module.def("describe_registration", &DescribeRegistration);
  module.def("create_signals", &CreateSignals);
}

}  // namespace coterie::python
