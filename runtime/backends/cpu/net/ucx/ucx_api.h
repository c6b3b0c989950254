// The part of the C interface of UCX that the plugin uses, so that building the
// plugin needs no UCX. UCX keeps these layouts stable, and reads only the
// fields that a struct's mask names. A test compares this file with UCX's
// headers.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_UCX_API_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_UCX_API_H_

#include <cstddef>
#include <cstdint>

namespace coterie::ucx {

// Each type's comment gives its name in ucp.h. A struct here may end earlier.

struct Config;    // ucp_config_t.
struct Context;   // What a ucp_context_h points to.
struct Worker;    // What a ucp_worker_h points to.
struct Endpoint;  // What a ucp_ep_h points to.

// ucs_status_t.
enum class Status : int8_t {
  kOk = 0,
  kInProgress = 1,
  kNoResource = -2,
  kBusy = -15,
  kLast = -100
};

// A ucs_status_ptr_t is null for success, a negative Status, or a request that
// is still in progress.
inline bool IsRequest(const void* result) {
  return result != nullptr && reinterpret_cast<uintptr_t>(result) <
                                  static_cast<uintptr_t>(Status::kLast);
}

inline Status StatusOf(const void* result) {
  return static_cast<Status>(reinterpret_cast<intptr_t>(result));
}

// ucp_params_t.
struct ContextParams {
  static constexpr uint64_t kFeatures = 1 << 0;
  static constexpr uint64_t kIsSharedByThreads = 1 << 5;
  static constexpr uint64_t kFeatureWakeup = 1 << 4;
  static constexpr uint64_t kFeatureActiveMessages = 1 << 6;

  uint64_t field_mask;
  uint64_t features;
  uint64_t unused[4];
  int is_shared_by_threads;
  uint64_t unused_tail[3];
};

// ucp_worker_params_t.
struct WorkerParams {
  static constexpr uint64_t kThreadMode = 1 << 0;
  static constexpr int kOneThreadAtATime = 1;

  uint64_t field_mask;
  int thread_mode;
  uint64_t unused[23];
};

// ucp_ep_params_t.
struct EndpointParams {
  static constexpr uint64_t kAddress = 1 << 0;
  static constexpr uint64_t kErrorMode = 1 << 1;
  static constexpr uint64_t kErrorHandler = 1 << 2;
  static constexpr int kReportPeerFailure = 1;

  uint64_t field_mask;
  const void* address;
  int error_mode;
  void (*on_error)(void* argument, Endpoint* endpoint, Status status);
  void* argument;
  uint64_t unused[8];
};

// ucp_am_recv_param_t.
struct ReceiveInfo {
  static constexpr uint64_t kIsRendezvous = 1 << 17;

  uint64_t attributes;
};

// ucp_am_handler_param_t.
struct HandlerParams {
  static constexpr uint64_t kAllFields = 0xf;
  static constexpr uint32_t kWholeMessages = 1 << 0;

  uint64_t field_mask;
  unsigned id;
  uint32_t flags;
  Status (*on_message)(void* argument, const void* header, size_t header_size,
                       void* data, size_t size, const ReceiveInfo* info);
  void* argument;
};

// ucp_request_param_t.
struct RequestParams {
  static constexpr uint32_t kNeverAtOnce = 1 << 16;
  static constexpr uint32_t kOnlyAtOnce = 1 << 18;
  static constexpr uint32_t kCallback = 1 << 1;
  static constexpr uint32_t kArgument = 1 << 2;
  static constexpr uint32_t kFlags = 1 << 4;
  static constexpr uint32_t kMemoryType = 1 << 6;
  static constexpr uint32_t kSendEagerly = 1 << 1;
  static constexpr uint32_t kCloseByForce = 1 << 0;

  uint32_t field_mask;
  uint32_t flags;
  void* request;
  void (*on_done)(void* request, Status status, void* argument);
  uint64_t datatype;
  void* argument;
  void* reply_buffer;
  int memory_type;  // Zero means the host's memory.
  uint64_t unused[2];
};

// Applies X(name, result, parameters) to each function of libucp.
#define COTERIE_FOR_EACH_UCX_FUNCTION(X)                                     \
  X(ucp_get_version, void, (unsigned*, unsigned*, unsigned*))                \
  X(ucp_config_read, Status, (const char*, const char*, Config**))           \
  X(ucp_config_modify, Status, (Config*, const char*, const char*))          \
  X(ucp_config_release, void, (Config*))                                     \
  X(ucp_init_version, Status,                                                \
    (unsigned, unsigned, const ContextParams*, const Config*, Context**))    \
  X(ucp_worker_create, Status, (Context*, const WorkerParams*, Worker**))    \
  X(ucp_worker_destroy, void, (Worker*))                                     \
  X(ucp_worker_get_address, Status, (Worker*, void**, size_t*))              \
  X(ucp_worker_release_address, void, (Worker*, void*))                      \
  X(ucp_worker_get_efd, Status, (Worker*, int*))                             \
  X(ucp_worker_arm, Status, (Worker*))                                       \
  X(ucp_worker_progress, unsigned, (Worker*))                                \
  X(ucp_worker_set_am_recv_handler, Status, (Worker*, const HandlerParams*)) \
  X(ucp_ep_create, Status, (Worker*, const EndpointParams*, Endpoint**))     \
  X(ucp_ep_close_nbx, void*, (Endpoint*, const RequestParams*))              \
  X(ucp_am_send_nbx, void*,                                                  \
    (Endpoint*, unsigned, const void*, size_t, const void*, size_t,          \
     const RequestParams*))                                                  \
  X(ucp_request_free, void, (void*))                                         \
  X(ucs_status_string, const char*, (Status))

}  // namespace coterie::ucx

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_UCX_API_H_
