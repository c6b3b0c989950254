// A C++ wrapper of the plugin's function table: errors become exceptions,
// struct sizes are filled in, and handles free themselves.
#ifndef COTERIE_CLIENTS_COMMON_API_H_
#define COTERIE_CLIENTS_COMMON_API_H_

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "coterie/coterie.h"

namespace coterie::client {

class Error : public std::runtime_error {
 public:
  Error(Coterie_Code code, const std::string& message,
        std::vector<int32_t> ranks_at_fault = {},
        std::vector<int64_t> devices_at_fault = {})
      : std::runtime_error(message),
        code_(code),
        ranks_at_fault_(std::move(ranks_at_fault)),
        devices_at_fault_(std::move(devices_at_fault)) {}

  Coterie_Code code() const { return code_; }
  const std::vector<int32_t>& ranks_at_fault() const { return ranks_at_fault_; }
  const std::vector<int64_t>& devices_at_fault() const {
    return devices_at_fault_;
  }

 private:
  Coterie_Code code_;
  std::vector<int32_t> ranks_at_fault_;
  std::vector<int64_t> devices_at_fault_;
};

// The plugin's function table. The first call that succeeds loads the plugin:
// from `path`, or else from COTERIE_PLUGIN, or else from the program's library
// path. Throws Error if loading fails. Thread-safe.
const Coterie_Api& Api(const char* path = nullptr);

// Copies the contents of `error`, which must not be null.
Error ReadError(const Coterie_Error* error);

// Like ReadError, and destroys `error`.
Error TakeError(Coterie_Error* error);

inline void ThrowIfError(Coterie_Error* error) {
  if (error != nullptr) throw TakeError(error);
}

// One function for each entry of the table. It returns its arguments with the
// outputs filled in, or throws Error:
//   int rank = Communicator_GetInfo({.communicator = communicator}).rank;
#define COTERIE_DEFINE_CALL(name)                                 \
  inline Coterie_##name##_Args name(Coterie_##name##_Args args) { \
    args.struct_size = Coterie_##name##_Args_STRUCT_SIZE;         \
    ThrowIfError(Api().name(&args));                              \
    return args;                                                  \
  }
COTERIE_FOR_EACH_FUNCTION(COTERIE_DEFINE_CALL)
#undef COTERIE_DEFINE_CALL

// A unique_ptr for each kind of handle: Event, Client and so on.
#define COTERIE_DEFINE_OWNER(Name, field)           \
  struct Destroy##Name {                            \
    void operator()(Coterie_##Name* handle) const { \
      Name##_Destroy({.field = handle});            \
    }                                               \
  };                                                \
  using Name = std::unique_ptr<Coterie_##Name, Destroy##Name>
COTERIE_DEFINE_OWNER(Blob, blob);
COTERIE_DEFINE_OWNER(Event, event);
COTERIE_DEFINE_OWNER(CliqueLock, lock);
COTERIE_DEFINE_OWNER(Client, client);
COTERIE_DEFINE_OWNER(Stream, stream);
COTERIE_DEFINE_OWNER(Clique, clique);
COTERIE_DEFINE_OWNER(Communicator, communicator);
COTERIE_DEFINE_OWNER(Allocation, allocation);
COTERIE_DEFINE_OWNER(SymmetricMemory, symmetric_memory);
COTERIE_DEFINE_OWNER(Signals, signals);
COTERIE_DEFINE_OWNER(DeviceCommunicator, device_communicator);
COTERIE_DEFINE_OWNER(Multimem, multimem);
COTERIE_DEFINE_OWNER(MultimemRegistry, registry);
COTERIE_DEFINE_OWNER(KernelMetadata, metadata);
COTERIE_DEFINE_OWNER(ProgramBuilder, builder);
COTERIE_DEFINE_OWNER(Program, program);
COTERIE_DEFINE_OWNER(Executor, executor);
#undef COTERIE_DEFINE_OWNER

using Options = std::vector<std::pair<std::string, std::string>>;

Client MakeClient(const Options& options, const Coterie_Store* store = nullptr,
                  Coterie_FailureCallback on_failure = nullptr,
                  void* on_failure_user_arg = nullptr);

// Creates a clique of the devices 0 to `num_ranks` - 1. An empty `local_ranks`
// means that all ranks are in this process. Every process with a rank must call
// it.
Clique MakeClique(const Client& client, int num_ranks,
                  const std::vector<int32_t>& local_ranks = {},
                  int64_t communication_id = 0);

Communicator GetCommunicator(const Clique& clique, int rank);

Stream MakeStream(const Client& client, int device_ordinal = 0);

}  // namespace coterie::client

#endif  // COTERIE_CLIENTS_COMMON_API_H_
