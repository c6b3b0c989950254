// Turns exceptions into NCCL's results, and keeps the text of ncclGetLastError.
#ifndef COTERIE_CLIENTS_NCCL_ERRORS_H_
#define COTERIE_CLIENTS_NCCL_ERRORS_H_

#include <nccl.h>

#include <stdexcept>
#include <string>

namespace coterie::drop_in {

// ncclTimeout, which headers before NCCL 2.30 lack.
inline constexpr int kTimeoutResult = 8;

class Error : public std::runtime_error {
 public:
  Error(int result, const std::string& message)
      : std::runtime_error(message), result_(result) {}

  // An ncclResult_t, or kTimeoutResult.
  int result() const { return result_; }

 private:
  int result_;
};

// Throws ncclInvalidArgument.
[[noreturn]] void Refuse(const std::string& message);
void RequireNotNull(const void* pointer, const char* name);

// Converts the exception that is being handled, including the plugin's errors.
Error CurrentError();

// Makes `error` the process's last error, logs it unless it is the last error
// already, and returns its result. Thread-safe.
ncclResult_t Report(const Error& error);

// Returns the last error's text, which is valid until the thread's next call.
// Returns null if there is none, or if it has been forgotten.
const char* LastError();
// Call this when the real NCCL has failed, so that its own text is shown.
void ForgetLastError();

// No exception may leave an exported function.
template <typename Body>
ncclResult_t ReportErrors(const Body& body) {
  try {
    return body();
  } catch (...) {
    return Report(CurrentError());
  }
}

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_ERRORS_H_
