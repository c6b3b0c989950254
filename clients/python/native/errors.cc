// Builds exceptions with coterie._errors, and describes them for the plugin.
#include "clients/python/native/errors.h"

#include <exception>

#include "clients/python/native/module.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

nb::handle error_class;
nb::handle code_class;
nb::handle describe_function;
nb::handle dispatch_function;

Coterie_Error* MakePluginError(Coterie_Code code, const char* message) {
  return client::Error_Create({.code = code, .message = message}).error;
}

Coterie_Error* ToPluginError(nb::handle exception) {
  try {
    const nb::object found = CallPython(describe_function, exception);
    return MakePluginError(Integer<Coterie_Code>(found[0]), CString(found[1]));
  } catch (const std::exception& error) {
    return MakePluginError(COTERIE_CODE_UNKNOWN, error.what());
  }
}

void TranslateError(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const client::Error& error) {
    try {
      PyErr_SetObject(error_class.ptr(), ToException(error).ptr());
    } catch (nb::python_error& other) {
      other.restore();  // Such as a KeyboardInterrupt.
    }
  }
}

}  // namespace

void Refuse(const std::string& message) {
  throw client::Error(COTERIE_CODE_INVALID_ARGUMENT, message);
}

nb::object ToException(const client::Error& error) {
  const auto& ranks = error.ranks_at_fault();
  const auto& devices = error.devices_at_fault();
  return CallPython(error_class, CallPython(code_class, error.code()),
                    Text(error.what()), TupleOf(ranks.data(), ranks.size()),
                    TupleOf(devices.data(), devices.size()));
}

void Raise(nb::handle exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

void ReportCaughtError(nb::handle tracker) {
  nb::object exception;
  try {
    throw;
  } catch (const client::Error& error) {
    exception = ToException(error);
  } catch (const nb::python_error& error) {
    // A subclass has been translated already.
    if (!error.type().is(error_class)) throw;
    exception = nb::borrow(error.value());
  }
  Raise(CallPython(tracker.attr("report"), exception));
}

Coterie_Error* RunCallback(const std::function<void()>& body,
                           ThreadState state) {
  Coterie_Error* error = nullptr;
  const auto run = [&] {
    try {
      body();
    } catch (const nb::python_error& raised) {
      error = ToPluginError(raised.value());
    } catch (const client::Error& thrown) {
      error = MakePluginError(thrown.code(), thrown.what());
    } catch (const std::exception& thrown) {
      error = MakePluginError(COTERIE_CODE_UNKNOWN, thrown.what());
    }
  };
  if (EnterPython(run, state)) return error;
  return MakePluginError(COTERIE_CODE_UNAVAILABLE, "Python is exiting");
}

nb::object Dispatch(void* user_arg, const nb::tuple& arguments) {
  return CallPython(dispatch_function, reinterpret_cast<uintptr_t>(user_arg),
                    arguments);
}

void DefineErrors(nb::module_& /*module*/) {
  error_class = Import("coterie._errors", "Error");
  code_class = Import("coterie._errors", "Code");
  describe_function = Import("coterie._callbacks", "describe");
  dispatch_function = Import("coterie._callbacks", "dispatch");
  nb::register_exception_translator(&TranslateError);
}

}  // namespace coterie::python
