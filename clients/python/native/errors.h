// Turns the plugin's errors into Python's exceptions, and back. A client::Error
// that leaves a bound function becomes a coterie.Error.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_ERRORS_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_ERRORS_H_

#include <functional>
#include <string>

#include "clients/python/native/gil.h"
#include "coterie/coterie.hpp"

namespace coterie::python {

// Throws INVALID_ARGUMENT.
[[noreturn]] void Refuse(const std::string& message);

// Makes a coterie.Error.
nb::object ToException(const client::Error& error);

[[noreturn]] void Raise(nb::handle exception);

// Within a `catch`: raises what was caught. A coterie.Error first goes through
// the method `report` of `tracker`, which is a FailureTracker.
[[noreturn]] void ReportCaughtError(nb::handle tracker);

// Runs `body` for one of the plugin's callbacks, with the GIL. Returns null, or
// an error for the plugin that describes what `body` threw.
Coterie_Error* RunCallback(const std::function<void()>& body,
                           ThreadState state = ThreadState::kDiscard);

// Calls the Python function that coterie._callbacks knows by `user_arg`.
nb::object Dispatch(void* user_arg, const nb::tuple& arguments);

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_ERRORS_H_
