// Maps the plugin's codes to NCCL's, and holds the process's last error.
#include "clients/nccl/errors.h"

#include <array>
#include <cstdio>
#include <mutex>

#include "clients/nccl/log.h"
#include "clients/nccl/real_library.h"
#include "coterie/coterie.hpp"

namespace coterie::drop_in {
namespace {

// These need no destructor, since a program may call NCCL while it exits.
using ErrorText = std::array<char, 2048>;
std::mutex last_error_mutex;
ErrorText last_error;

int ResultOf(Coterie_Code code) {
  switch (code) {
    case COTERIE_CODE_INVALID_ARGUMENT:
      return ncclInvalidArgument;
    case COTERIE_CODE_FAILED_PRECONDITION:
    case COTERIE_CODE_UNIMPLEMENTED:
      return ncclInvalidUsage;
    case COTERIE_CODE_DEADLINE_EXCEEDED:
      return kTimeoutResult;
    case COTERIE_CODE_ABORTED:
    case COTERIE_CODE_CANCELLED:
    case COTERIE_CODE_UNAVAILABLE:
      return ncclRemoteError;
    case COTERIE_CODE_INTERNAL:
      return ncclInternalError;
    default:
      return ncclSystemError;
  }
}

}  // namespace

void Refuse(const std::string& message) {
  throw Error(ncclInvalidArgument, message);
}

void RequireNotNull(const void* pointer, const char* name) {
  if (pointer == nullptr) Refuse(std::string(name) + " is null");
}

Error CurrentError() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const client::Error& error) {
    return {ResultOf(error.code()), error.what()};
  } catch (const std::exception& error) {
    return {ncclSystemError, error.what()};
  }
}

ncclResult_t Report(const Error& error) {
  ErrorText text = {};
  std::snprintf(text.data(), text.size(), "Coterie: %s", error.what());
  {
    const std::scoped_lock lock(last_error_mutex);
    if (std::exchange(last_error, text) != text)
      Log(COTERIE_LOG_ERROR, error.what());
  }
  // A program does not expect a result that its NCCL never returns.
  if (error.result() == kTimeoutResult &&
      RealVersion() < NCCL_VERSION(2, 30, 0))
    return ncclRemoteError;
  return static_cast<ncclResult_t>(error.result());
}

const char* LastError() {
  thread_local ErrorText copy;
  const std::scoped_lock lock(last_error_mutex);
  copy = last_error;
  return copy[0] != '\0' ? copy.data() : nullptr;
}

void ForgetLastError() {
  const std::scoped_lock lock(last_error_mutex);
  last_error = {};
}

}  // namespace coterie::drop_in
