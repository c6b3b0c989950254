/* Coterie's C ABI: one exported function that returns a table of functions.
 *
 * Calls. Each function takes one argument struct, outputs included, and returns
 * an error that the caller owns, or null on success. Outputs are written only
 * on success. Zero is the default of every optional field. Strings end in NUL.
 * No pointer in an argument struct is used after the call returns, except the
 * data of buffers and the `user_arg` of callbacks.
 *
 * Versions. Set `struct_size` to the struct's *_STRUCT_SIZE. Within a major
 * version, structs and the table only grow at the end, and enums only gain
 * values. Each addition raises the minor version. The plugin touches nothing
 * past `struct_size`, accepts larger sizes, and skips extensions that it does
 * not know; so an older plugin ignores newer inputs and leaves newer outputs
 * alone. In a struct that the plugin fills, read nothing past `struct_size`.
 * Text meant for people, such as a message or a `debug_string`, may change.
 *
 * Handles may be destroyed in any order and from any thread, though not while
 * another call is using the same handle. Destroying null does nothing. In a
 * forked child, calls on inherited handles return FAILED_PRECONDITION and
 * destroying them does nothing.
 *
 * Unless its comment says otherwise, a function is thread-safe and involves no
 * other rank. "Collective" means that every rank of the clique must call it.
 *
 * Terms. A *clique* is an ordered set of devices that communicate, as in XLA.
 * Each of its ranks has a *communicator*, like an ncclComm_t. A clique is
 * *poisoned* once it has failed or been cancelled, and never recovers.
 *
 * Each function's comment ends with its counterpart in NCCL, MPI or XLA, whose
 * C API is PJRT. A counterpart does the same job, but its rules may differ.
 */
#ifndef COTERIE_COTERIE_H_
#define COTERIE_COTERIE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COTERIE_API_MAJOR 1
#define COTERIE_API_MINOR 1

/* A struct's size runs to the end of its last field, so that a field added
 * later may take what is now tail padding. */
#define COTERIE_SIZE_THROUGH(type, field) \
  (offsetof(type, field) + sizeof(((type*)0)->field))
#define COTERIE_DEFINE_STRUCT_SIZE(type, last_field) \
  enum { type##_STRUCT_SIZE = COTERIE_SIZE_THROUGH(type, last_field) }

typedef struct Coterie_Extension {
  size_t struct_size;
  int32_t type;
  struct Coterie_Extension* next;
} Coterie_Extension;

typedef struct Coterie_Error Coterie_Error;
typedef struct Coterie_Blob Coterie_Blob;
typedef struct Coterie_Event Coterie_Event;
typedef struct Coterie_Client Coterie_Client;
typedef struct Coterie_Stream Coterie_Stream;
typedef struct Coterie_Clique Coterie_Clique;
typedef struct Coterie_CliqueLock Coterie_CliqueLock;
typedef struct Coterie_Communicator Coterie_Communicator;
typedef struct Coterie_Allocation Coterie_Allocation;
typedef struct Coterie_SymmetricMemory Coterie_SymmetricMemory;
typedef struct Coterie_Signals Coterie_Signals;
typedef struct Coterie_DeviceCommunicator Coterie_DeviceCommunicator;
typedef struct Coterie_Multimem Coterie_Multimem;
typedef struct Coterie_MultimemRegistry Coterie_MultimemRegistry;
typedef struct Coterie_KernelMetadata Coterie_KernelMetadata;
typedef struct Coterie_ProgramBuilder Coterie_ProgramBuilder;
typedef struct Coterie_Program Coterie_Program;
typedef struct Coterie_Executor Coterie_Executor;

/* ---------------------------------- Errors -------------------------------- */

/* Abseil's status codes. */
typedef int32_t Coterie_Code;
enum {
  COTERIE_CODE_OK = 0,
  COTERIE_CODE_CANCELLED = 1,
  COTERIE_CODE_UNKNOWN = 2,
  COTERIE_CODE_INVALID_ARGUMENT = 3,
  COTERIE_CODE_DEADLINE_EXCEEDED = 4,
  COTERIE_CODE_NOT_FOUND = 5,
  COTERIE_CODE_ALREADY_EXISTS = 6,
  COTERIE_CODE_PERMISSION_DENIED = 7,
  COTERIE_CODE_RESOURCE_EXHAUSTED = 8,
  COTERIE_CODE_FAILED_PRECONDITION = 9,
  COTERIE_CODE_ABORTED = 10,
  COTERIE_CODE_OUT_OF_RANGE = 11,
  COTERIE_CODE_UNIMPLEMENTED = 12,
  COTERIE_CODE_INTERNAL = 13,
  COTERIE_CODE_UNAVAILABLE = 14,
  COTERIE_CODE_DATA_LOSS = 15,
  COTERIE_CODE_UNAUTHENTICATED = 16
};

/* Makes an error for a callback to return. The caller owns it.
 * Counterpart: PJRT_CallbackError. */
typedef struct Coterie_Error_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Code code;    /* Any but OK. */
  const char* message;  /* Optional. */
  Coterie_Error* error; /* out */
} Coterie_Error_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Error_Create_Args, error);

/* Counterpart: PJRT_Error_Destroy. */
typedef struct Coterie_Error_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Error* error;
} Coterie_Error_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Error_Destroy_Args, error);

/* Describes an error. The outputs live as long as the error.
 * Counterpart: PJRT_Error_GetCode, PJRT_Error_Message. */
typedef struct Coterie_Error_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  const Coterie_Error* error;
  Coterie_Code code;             /* out */
  const char* message;           /* out */
  const int32_t* ranks_at_fault; /* out: ascending */
  size_t num_ranks_at_fault;     /* out: 0 if no rank is to blame */
  /* out, since 1.1: the global device ids of the ranks at fault, ascending.
   * They may lie outside the failed clique, if its own ranks were only waiting
   * for a device elsewhere. */
  const int64_t* devices_at_fault;
  size_t num_devices_at_fault; /* out */
} Coterie_Error_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Error_GetInfo_Args, num_devices_at_fault);

/* ---------------------------------- Blobs --------------------------------- */

/* Frees a blob, which owns the bytes that another call has returned.
 * Counterpart: none. Nearest: the deleter that PJRT_Executable_Serialize
 * returns. */
typedef struct Coterie_Blob_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Blob* blob;
} Coterie_Blob_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Blob_Destroy_Args, blob);

/* ---------------------------------- Events -------------------------------- */

/* An event becomes ready when its work has finished, not merely been enqueued,
 * and carries that work's status. On a GPU, work that ends within some
 * milliseconds before its clique is poisoned may carry that failure. */

/* Destroys the handle. The event's work and its callbacks still run.
 * Counterpart: PJRT_Event_Destroy. */
typedef struct Coterie_Event_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Event* event;
} Coterie_Event_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Event_Destroy_Args, event);

/* Tells whether the event is ready, and never waits. Once the event is ready,
 * Event_Await returns its status at once.
 * Counterpart: PJRT_Event_IsReady, MPI_Test. */
typedef struct Coterie_Event_IsReady_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Event* event;
  bool is_ready; /* out */
} Coterie_Event_IsReady_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Event_IsReady_Args, is_ready);

/* Waits for the event and returns its status. If `timeout_ms` passes first,
 * returns DEADLINE_EXCEEDED; the work goes on and can be awaited again. The
 * work itself may fail with that code too: Event_IsReady tells the two apart.
 * Counterpart: PJRT_Event_Await, MPI_Wait. */
typedef struct Coterie_Event_Await_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Event* event;
  /* Optional: by default the work's own deadline ends the wait. */
  int64_t timeout_ms;
  /* Optional, since 1.1. On "host", lets this thread run the event's stream up
   * to the event, callbacks included, so that a short call needs no switch of
   * threads. If `on_wait` interrupts a call that this thread is running, that
   * call's clique is cancelled. Ignored with a `timeout_ms`, since such work
   * cannot stop halfway. */
  bool may_run_work;
} Coterie_Event_Await_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Event_Await_Args, may_run_work);

/* The callback owns `error`, which is null on success. */
typedef void (*Coterie_Event_Callback)(Coterie_Error* error, void* user_arg);

/* Runs `callback` once: in this call if the event is ready, and otherwise on
 * one of the plugin's threads, where it must not wait for other events or
 * ranks. `may_wait` changes both rules.
 * Counterpart: PJRT_Event_OnReady. */
typedef struct Coterie_Event_OnReady_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Event* event;
  Coterie_Event_Callback callback;
  void* user_arg;
  /* Optional, since 1.1. The callback runs on a completion thread, even if the
   * event is ready, and may make calls and wait for events. A client's such
   * callbacks run one at a time, in the order in which their events became
   * ready, so they make collective calls in the same order on every rank. Only
   * a callback that stays outside the plugin for a second is overtaken, since
   * it may be waiting for a later callback. */
  bool may_wait;
} Coterie_Event_OnReady_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Event_OnReady_Args, may_wait);

/* Since 1.1. Tells whose message a Communicator_RecvTagged has taken. The event
 * must be ready.
 * Counterpart: MPI_Status's MPI_SOURCE. */
typedef struct Coterie_Event_GetSource_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Event* event;
  int32_t source; /* out */
} Coterie_Event_GetSource_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Event_GetSource_Args, source);

/* ----------------------------- Key-value stores --------------------------- */

/* The framework's store, through which ranks bootstrap, like PJRT's key-value
 * callbacks. The callbacks must be thread-safe, and run on the plugin's own
 * threads. They return null, or an error made by Error_Create, which the plugin
 * then owns. Keys are ASCII and values are arbitrary bytes.
 *
 * A callback that does not return cannot hold a call past its deadline or its
 * cancellation by more than about a second. The call then fails and leaves the
 * callback running, with arguments that stay valid until it returns. */

/* Fetches a value. The plugin copies it, then calls `release`, if set, with
 * `release_arg`. */
typedef struct Coterie_Store_Get_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  void* user_arg;
  const char* key;
  int64_t timeout_ms;                 /* 0 for `try_get`. */
  const char* value;                  /* out */
  size_t value_size;                  /* out */
  void (*release)(void* release_arg); /* out, optional */
  void* release_arg;                  /* out */
} Coterie_Store_Get_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Store_Get_Args, release_arg);

/* Stores a value. If the key already has a value, the store may either replace
 * it, or keep it and return ALREADY_EXISTS. */
typedef struct Coterie_Store_Put_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  void* user_arg;
  const char* key;
  const char* value;
  size_t value_size;
} Coterie_Store_Put_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Store_Put_Args, value_size);

/* Deletes a key, which may have no value. Since 1.1. */
typedef struct Coterie_Store_Delete_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  void* user_arg;
  const char* key;
} Coterie_Store_Delete_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Store_Delete_Args, key);

/* The keys that start with "coterie/shared/" belong to no one clique. A caller
 * that gives each client its own prefix within one store should leave the
 * prefix off these keys. The clients then poll for other machines' failures
 * together, twice a second in all, and not each by itself. */
typedef struct Coterie_Store {
  size_t struct_size;
  Coterie_Extension* extension_start;
  void* user_arg;
  Coterie_Error* (*put)(Coterie_Store_Put_Args* args);
  /* Returns NOT_FOUND at once if the key has no value. */
  Coterie_Error* (*try_get)(Coterie_Store_Get_Args* args);
  /* Waits for a value, and returns DEADLINE_EXCEEDED after `timeout_ms`.
   * Optional: without it the plugin polls `try_get`. */
  Coterie_Error* (*get)(Coterie_Store_Get_Args* args);
  /* Optional, since 1.1. The plugin deletes only keys that ranks have put, and
   * ignores errors. Without it, every key stays in the store. */
  Coterie_Error* (*delete_key)(Coterie_Store_Delete_Args* args);
  /* Since 1.1. By default, destroying the last of a client and the things made
   * from it waits for any callback that was left running, so that the store can
   * be freed next. Let their work finish first, since a clique with work in
   * flight outlasts its handles. Set this if a callback can safely run on after
   * that, as when the store is never freed. Destroying then does not wait. */
  bool outlives_client;
} Coterie_Store;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Store, outlives_client);

/* --------------------------------- Clients -------------------------------- */

/* A named value, such as {"timeout", "30s"}; docs/options.md lists them. This
 * struct never grows. */
typedef struct Coterie_Option {
  const char* name;
  const char* value;
} Coterie_Option;

typedef int32_t Coterie_LogLevel;
enum {
  COTERIE_LOG_ERROR = 1,
  COTERIE_LOG_WARNING = 2,
  COTERIE_LOG_INFO = 3,
  COTERIE_LOG_DEBUG = 4
};

/* Called from any thread. It must not call the plugin. */
typedef void (*Coterie_LogCallback)(Coterie_LogLevel level, const char* message,
                                    void* user_arg);

/* Since 1.1. The arguments of a failure callback. Nothing here outlives the
 * callback. */
typedef struct Coterie_Failure_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  void* user_arg;
  /* What poisoned the clique, with its devices at fault. The plugin owns it. */
  const Coterie_Error* error;
  const char* clique_id; /* As Clique_GetInfo gives it. */
  /* Where the failure began: `clique_id`, or another clique if this work was
   * queued behind that clique's failed work. */
  const char* origin_id;
  int32_t rank;   /* The local rank whose work has failed. */
  int64_t device; /* That rank's global device id. */
  /* Whether the work was launched after the client had heard of the failure. */
  bool is_repeat;
} Coterie_Failure_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Failure_Args, is_repeat);

/* Since 1.1. Tells a client that a call on a GPU has failed, before anything
 * can read the call's output: its stream is held until the callback returns, or
 * for a minute at most. The callback runs on one of the plugin's threads, and
 * may run for several cliques at once. It must not wait for the GPU or for
 * another rank, and may call no function here but Error_GetInfo.
 *
 * It runs once for each local rank whose work fails, and that one run covers
 * all the work that the rank has launched. It does not run for a clique that is
 * poisoned while idle. Later calls are refused, but a graph can still be
 * replayed. A replay that is launched after Clique_CheckHealth has returned the
 * failure runs the callback again, with `is_repeat`. That run covers all the
 * replays that have been launched by then.
 *
 * When the callback returns, the device's other cliques are poisoned too if
 * they have unfinished work, since that work may read the failed call's output.
 * Cliques that were formed after the failure are spared. NCCL has no
 * counterpart. */
typedef void (*Coterie_FailureCallback)(Coterie_Failure_Args* args);

/* Since 1.1. Lets a client end its threads' waits, as on Ctrl-C. It is called
 * about every 50 ms on a thread of the client that is asleep in Event_Await, in
 * Stream_Synchronize, or on "host" in a collective, send or receive without a
 * stream. The plugin holds no lock meanwhile. Returning true ends the wait with
 * CANCELLED. A call that this thread was running then cancels its clique, and
 * other work goes on. NCCL has no counterpart. */
typedef bool (*Coterie_WaitCallback)(void* user_arg);

/* Creates a client, which holds a backend, options and a store. One client can
 * serve a whole process. The caller owns it. Its callbacks must stay usable
 * until the client and everything made from it are destroyed and their work has
 * finished.
 * Counterpart: PJRT_Client_Create. */
typedef struct Coterie_Client_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  /* An option left out takes its COTERIE_<NAME> variable, then its default. */
  const Coterie_Option* options;
  size_t num_options;
  /* Optional. Without a store, ranks bootstrap through the folder that the
   * option `store_directory` names. Without that too, they bootstrap inside
   * this client, which suits ranks that are threads. */
  const Coterie_Store* store;
  Coterie_LogCallback log; /* Optional: by default logs go to standard error. */
  void* log_user_arg;
  Coterie_Client* client;             /* out */
  Coterie_FailureCallback on_failure; /* Optional, since 1.1. */
  void* on_failure_user_arg;
  Coterie_WaitCallback on_wait; /* Optional, since 1.1. */
  void* on_wait_user_arg;
} Coterie_Client_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_Create_Args, on_wait_user_arg);

/* Cliques and streams made from the client keep working.
 * Counterpart: PJRT_Client_Destroy. */
typedef struct Coterie_Client_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
} Coterie_Client_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_Destroy_Args, client);

/* The outputs live as long as the client.
 * Counterpart: PJRT_Client_PlatformName, ncclGetVersion. */
typedef struct Coterie_Client_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  const char* plugin_version; /* out */
  const char* backend;        /* out: "host", "peer", "nccl" or "cuda" */
  int32_t num_devices;        /* out: GPUs in view; 1 on "host" */
  int64_t timeout_ms;         /* out: the option `timeout` */
} Coterie_Client_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_GetInfo_Args, timeout_ms);

/* A feature, and whether it is available here. This struct never grows. */
typedef struct Coterie_Capability {
  const char* name;
  const char* detail; /* What was found, or why it is missing. */
  bool is_available;
} Coterie_Capability;

/* Lists what this machine offers, whichever backend the client has:
 * "backend.NAME" for every backend, "library.cuda", "library.nccl", "simd", and
 * "device.N" for every GPU. Loads CUDA and NCCL to find out. The outputs live
 * as long as the client.
 * Counterpart: none. Nearest: PJRT_Plugin_Attributes. */
typedef struct Coterie_Client_GetCapabilities_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  const Coterie_Capability* capabilities; /* out */
  size_t num_capabilities;                /* out */
} Coterie_Client_GetCapabilities_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_GetCapabilities_Args,
                           num_capabilities);

/* Permanently cancels every clique of the client, including cliques that are
 * still being created.
 * Counterpart: none. Nearest: XLA's AbortAllCliques. */
typedef struct Coterie_Client_Cancel_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
} Coterie_Client_Cancel_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_Cancel_Args, client);

/* One of the job's processes. This struct never grows. */
typedef struct Coterie_TaskState {
  int64_t task_id;
  uint64_t incarnation; /* New each time that the task starts. */
  /* Optional: its global device ids, so that errors can name its ranks. */
  const int64_t* devices;
  size_t num_devices;
  bool is_connected;
} Coterie_TaskState;

/* Tells the client the state of all the job's tasks. From the first report on,
 * a clique key is stale if one of its incarnations does not belong to a
 * connected task. Cliques with a stale key are poisoned with
 * FAILED_PRECONDITION and leave the cache, and new cliques with such a key are
 * refused. A report whose task ids differ from the previous report's, in number
 * or order, takes effect and returns FAILED_PRECONDITION. Never waits.
 * Counterpart: PJRT_Client_UpdateGlobalProcessInfo. */
typedef struct Coterie_Client_UpdateTaskStates_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  const Coterie_TaskState* tasks;
  size_t num_tasks;
} Coterie_Client_UpdateTaskStates_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_UpdateTaskStates_Args, num_tasks);

/* --------------------------------- Streams -------------------------------- */

/* Creates a stream, which runs calls in order and asynchronously. On "host" it
 * has a thread of its own while it is in use, and elsewhere it is a
 * non-blocking CUDA stream. On "host", a call without a stream may itself run
 * the queued work that it must follow. Ranks that wait for each other need a
 * stream each. The caller owns the stream.
 * Counterpart: XLA's StreamExecutor::CreateStream. */
typedef struct Coterie_Stream_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  int32_t device_ordinal;
  Coterie_Stream* stream; /* out */
} Coterie_Stream_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Stream_Create_Args, stream);

/* Does not wait. Work already on the stream still runs.
 * Counterpart: XLA's Stream::~Stream. */
typedef struct Coterie_Stream_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Stream* stream;
} Coterie_Stream_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Stream_Destroy_Args, stream);

/* The CUstream stays the stream's, and the caller must not destroy it.
 * Counterpart: XLA's Stream::platform_specific_handle. */
typedef struct Coterie_Stream_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Stream* stream;
  int32_t device_ordinal; /* out */
  void* cuda_stream;      /* out: the CUstream, or null on "host" */
} Coterie_Stream_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Stream_GetInfo_Args, cuda_stream);

/* Waits until the work on the stream so far has ended, or returns
 * DEADLINE_EXCEEDED after `timeout_ms`. Work that has failed leaves poison in
 * its outputs. An event, Clique_CheckHealth or the next call gives the cause.
 * Counterpart: XLA's Stream::BlockHostUntilDone. */
typedef struct Coterie_Stream_Synchronize_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Stream* stream;
  /* Optional: by default the work's own deadlines end the wait. */
  int64_t timeout_ms;
} Coterie_Stream_Synchronize_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Stream_Synchronize_Args, timeout_ms);

/* Since 1.1. Returns null, or an error made by Error_Create, which the plugin
 * then owns. */
typedef Coterie_Error* (*Coterie_Stream_Callback)(void* user_arg);

/* Since 1.1. Runs `callback` after the stream's earlier work, and holds up its
 * later work meanwhile. Only on "host": other backends give UNIMPLEMENTED.
 *
 * The callback runs on the stream's thread, or on a thread that waits for the
 * stream's work, in the default floating-point mode. It may call the plugin,
 * but must not wait for the stream's later work. It runs even if earlier work
 * has failed and left poison, and its own error fails only its event.
 * Counterpart: XLA's Stream::DoHostCallbackWithStatus, cudaLaunchHostFunc. */
typedef struct Coterie_Stream_AddCallback_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Stream* stream;
  Coterie_Stream_Callback callback;
  void* user_arg;
  /* Optional: where to put an event, which the caller owns. */
  Coterie_Event** event;
} Coterie_Stream_AddCallback_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Stream_AddCallback_Args, event);

/* --------------------------------- Cliques -------------------------------- */

/* Names a clique. All its ranks give equal keys. */
typedef struct Coterie_CliqueKey {
  size_t struct_size;
  Coterie_Extension* extension_start;
  /* The number of ranks: at most 4096 on "host", with up to 64 on each machine,
   * 16 on "peer", and else 1048576. */
  size_t num_devices;
  /* The framework's global device ids, distinct; position is rank.
   * Optional: by default 0, 1, 2... */
  const int64_t* devices;
  /* Distinguishes cliques of the same devices. */
  int64_t communication_id;
  /* Optional: the incarnation ids of the owning processes, in any order. */
  const uint64_t* incarnations;
  size_t num_incarnations;
} Coterie_CliqueKey;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_CliqueKey, num_incarnations);

/* Forms a clique: bootstraps its ranks through the store, and creates a
 * communicator for each local rank. Collective: every rank must be a local rank
 * of exactly one call, and the calls wait for each other until the deadline.
 * Either all of them succeed or all fail, naming the ranks at fault. A key may
 * be used again once its calls have returned. The caller owns the clique.
 * Counterpart: ncclCommInitRank, ncclCommInitAll. */
typedef struct Coterie_Clique_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  const Coterie_CliqueKey* key;
  /* The ranks that this call creates. Optional: by default all of them. */
  const int32_t* local_ranks;
  size_t num_local_ranks;
  /* The GPU of each local rank. Optional: by default the rank modulo the number
   * of devices. */
  const int32_t* device_ordinals;
  Coterie_Clique* clique; /* out */
} Coterie_Clique_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Create_Args, clique);

/* Since 1.1. Forms a clique of all the processes that mpirun or srun has
 * started, with one rank in each. Collective, like Clique_Create. The ranks
 * come from PMIx, and a process without a launcher is a job of one rank. A
 * client that has no store gets the job's, which its later cliques use too.
 * Across machines, rank 0 serves that store through UCX. See docs/machines.md.
 * The caller owns the clique.
 * Counterpart: MPI_Init and MPI_COMM_WORLD. */
typedef struct Coterie_Clique_CreateForJob_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  int64_t communication_id; /* as in Coterie_CliqueKey */
  /* This process's GPU. Optional: by default its position among the processes
   * of its machine, modulo the number of devices. */
  const int32_t* device_ordinal;
  Coterie_Clique* clique; /* out */
  int32_t rank;           /* out: this process's */
  int32_t num_ranks;      /* out */
} Coterie_Clique_CreateForJob_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_CreateForJob_Args, num_ranks);

/* Destroys the handle, and never waits for another rank. The clique's
 * communicators keep working, and work in flight still runs. Once the
 * communicators and the work are gone too, the local ranks have left the
 * clique, and another rank's call that needs them fails with UNAVAILABLE. Where
 * ranks of this process share a GPU, destroying an idle clique's last handle
 * gives NCCL up to 3 s to clean up.
 * Counterpart: ncclCommDestroy, MPI_Comm_free. */
typedef struct Coterie_Clique_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
} Coterie_Clique_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Destroy_Args, clique);

/* The outputs live as long as this handle.
 * Counterpart: XLA's GpuClique::key, GpuClique::ids. */
typedef struct Coterie_Clique_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  const Coterie_CliqueKey* key; /* out: with its defaults filled in */
  const int32_t* local_ranks;   /* out: ascending */
  size_t num_local_ranks;       /* out */
  /* out: the backends that were tried for this clique, by name, with the reason
   * for each backend that all ranks agreed not to use. */
  const Coterie_Capability* paths;
  size_t num_paths; /* out */
  const char* id;   /* out: the same on every rank, and new for each clique */
  const char* parent_id; /* out: the parent clique's id, or "" */
  /* out: the ncclUniqueId, or null without NCCL or after a split. */
  const void* platform_id;
  size_t platform_id_size; /* out */
  /* out: whether every rank's device can reach every other's memory. */
  bool has_peer_access;
  /* out: "cpu", "cpu_machines", "one_gpu" or "separate_gpus", as in
   * docs/tuning.md. */
  const char* topology;
  const char* debug_string; /* out: with the lock's state at this moment */
  int64_t timeout_ms;       /* out, since 1.1: see Clique_SetTimeout */
} Coterie_Clique_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_GetInfo_Args, timeout_ms);

/* Since 1.1. Lengthens or shortens the deadline of the calls that the clique's
 * local ranks make afterwards, through any handle. A clique starts with the
 * client's option `timeout`, or with the timeout that its parent has when it is
 * split or regrouped. Never waits, and involves no other rank. Ranks may have
 * different timeouts, but the first wait to run out poisons the clique.
 *
 * - A call that has been launched keeps its timeout, even while it is queued
 *   on a stream. A group takes the timeout in force at its EndGroup.
 * - Every replay of a CUDA graph keeps the timeout of the capture, and a device
 *   communicator keeps the timeout of its creation.
 * - A registration, split or regrouping that another thread is running takes
 *   the new timeout at its next wait.
 *
 * Counterpart: none. With NCCL the caller keeps the deadline itself, and calls
 * ncclCommAbort. Nearest: torch's Backend::setTimeout. */
typedef struct Coterie_Clique_SetTimeout_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  int64_t timeout_ms; /* From 1 ms to 8760 hours, like the option. */
} Coterie_Clique_SetTimeout_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_SetTimeout_Args, timeout_ms);

/* Since 1.1. Lists the algorithms that the clique has, in order of name.
 * docs/tuning.md describes them. An `index` of `num_algorithms` or more is
 * refused, except that 0 is always accepted, so that a caller can learn the
 * number. If there is no algorithm, `name` and `path` are null. The strings
 * live as long as the process.
 * Counterpart: none. Nearest: the algorithms that NCCL offers to a tuner plugin
 * (ncclTuner_t). */
typedef struct Coterie_Clique_GetAlgorithm_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  /* Optional: lists only the algorithms that serve this operation, which is
   * named as in a tuning file, such as "all_reduce". */
  const char* operation;
  size_t index;
  size_t num_algorithms; /* out: how many the list has */
  const char* name;      /* out: a value of the option `algorithm` */
  /* out: the name of one of Clique_GetInfo's `paths`: "host", "network", "peer"
   * or "nccl". */
  const char* path;
  bool needs_symmetric_buffers; /* out */
  /* out: the largest message for which the algorithm could be the fastest on
   * this clique. Zero means that the algorithm is never worth measuring. */
  uint64_t max_tuned_bytes;
} Coterie_Clique_GetAlgorithm_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_GetAlgorithm_Args, max_tuned_bytes);

/* Since 1.1. Describes the clique's machines, their GPUs and the links between
 * them, as lines of text for people. Every rank gets the same text. The caller
 * owns the blob.
 * Counterpart: PJRT_Client_TopologyDescription. */
typedef struct Coterie_Clique_GetTopologyDescription_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  Coterie_Blob* blob; /* out */
  const char* text;   /* out: lives as long as the blob */
  size_t text_size;   /* out: without the null that ends the text */
} Coterie_Clique_GetTopologyDescription_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_GetTopologyDescription_Args,
                           text_size);

/* Gives a new handle, which the caller owns, to a local rank's communicator.
 * Counterpart: XLA's Clique::comm. */
typedef struct Coterie_Clique_GetCommunicator_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  int32_t rank;
  Coterie_Communicator* communicator; /* out */
} Coterie_Clique_GetCommunicator_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_GetCommunicator_Args, communicator);

/* ---------------------------- Health and recovery ------------------------- */

/* docs/failures.md explains each failure. None of these functions needs the
 * clique's lock. */

/* Returns the failure that poisoned the clique, or null. Never waits.
 * Counterpart: ncclCommGetAsyncError, XLA's GpuClique::HealthCheck. */
typedef struct Coterie_Clique_CheckHealth_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
} Coterie_Clique_CheckHealth_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_CheckHealth_Args, clique);

/* Poisons the clique with CANCELLED, which ends its waits on every rank. Never
 * waits.
 * Counterpart: XLA's GpuClique::Cancel, ncclCommRevoke. */
typedef struct Coterie_Clique_Cancel_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
} Coterie_Clique_Cancel_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Cancel_Args, clique);

/* Whether the clique is poisoned, for whatever cause. Never waits.
 * Counterpart: XLA's GpuClique::IsCancelled. */
typedef struct Coterie_Clique_IsCancelled_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  bool is_cancelled; /* out */
} Coterie_Clique_IsCancelled_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_IsCancelled_Args, is_cancelled);

/* Like Clique_Cancel, with ABORTED, and then gives the local ranks' work 50 ms
 * to end. It never waits for another rank, and may be repeated.
 * Counterpart: ncclCommAbort, XLA's GpuClique::Abort. */
typedef struct Coterie_Clique_Abort_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  /* out: whether that work has ended, and no graph can start more. */
  bool is_idle;
  /* out: the size of the local ranks' symmetric memory, if a rank may still
   * touch it. The plugin does not free an Allocation until no rank can. Other
   * memory must not be reused before every rank is poisoned and idle. */
  size_t num_bytes_held_back;
} Coterie_Clique_Abort_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Abort_Args, num_bytes_held_back);

/* Forms a clique of the surviving ranks, in their old order. Collective: each
 * holder of `clique` that is alive calls it once, for all its local ranks. The
 * call poisons `clique`, and does not wait for ranks that are known to be dead
 * or to have left. It waits for the other ranks until the deadline, and then
 * goes on without the missing ranks, which get ABORTED. All calls that succeed
 * get the same key, even if more ranks die meanwhile. The caller owns both
 * cliques.
 * Counterpart: ncclCommShrink. */
typedef struct Coterie_Clique_Regroup_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  /* Optional: ranks to leave out, such as an error's ranks at fault. */
  const int32_t* excluded_ranks;
  size_t num_excluded_ranks;
  /* Optional: this process's incarnation id. The new key has the ids that the
   * survivors give. */
  const uint64_t* incarnation;
  Coterie_Clique* new_clique; /* out */
} Coterie_Clique_Regroup_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Regroup_Args, new_clique);

/* Returns the last 256 calls of each of the clique's ranks on this machine, and
 * the clique's failure, as JSON. The caller owns the blob. Never waits.
 * Counterpart: none. Nearest: XLA's GpuClique::DebugString. */
typedef struct Coterie_Clique_GetFlightRecord_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  Coterie_Blob* blob; /* out */
  const char* json;   /* out: lives as long as the blob */
  size_t json_size;   /* out */
} Coterie_Clique_GetFlightRecord_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_GetFlightRecord_Args, json_size);

/* ------------------------- Splitting and acquiring ------------------------ */

/* Forms child cliques from subsets of a clique's devices. Collective: each
 * holder of `clique` calls it once, with the same keys, while none of its local
 * ranks is in another call. It succeeds on all ranks or fails on all. A child's
 * lifetime and failures are independent of its parent's.
 * Counterpart: ncclCommSplit, MPI_Comm_split. */
typedef struct Coterie_Clique_Split_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  /* Each of the parent's devices is in at most one key. */
  const Coterie_CliqueKey* const* keys;
  size_t num_keys;
  /* An array of `num_keys` entries. Each gets a clique, which the caller owns,
   * or null if its key has none of the local devices. */
  Coterie_Clique** children;
} Coterie_Clique_Split_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Split_Args, children);

typedef struct Coterie_CliqueRequest {
  size_t struct_size;
  Coterie_Extension* extension_start;
  const Coterie_CliqueKey* key; /* Must include the caller's device. */
  /* Optional: the keys of all the operation's groups, including `key`. The
   * caller promises that every device in them requests its own group in this
   * run. If the groups exactly cover a larger clique that all those devices
   * also request, they are split from that clique. */
  const Coterie_CliqueKey* const* groups;
  size_t num_groups;
} Coterie_CliqueRequest;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_CliqueRequest, num_groups);

/* Gives one device the cliques that a run needs, and a share in their exclusive
 * locks. One thread for each local device calls it, and those threads wait for
 * each other. Cliques come from the client's cache, which drops poisoned
 * cliques. Forming a clique that is not cached is collective, so all processes
 * must begin their runs in the same order. Locks are taken larger clique first,
 * then by key. The local threads succeed or fail together, unless a thread is
 * refused for its own arguments.
 * Counterpart: XLA's AcquireClique. */
typedef struct Coterie_Client_AcquireCliques_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  int64_t run_id; /* Distinguishes this client's runs that overlap. */
  int64_t device; /* The caller's global device id. */
  /* Optional: this client's devices in the run. By default `device`. */
  const int64_t* local_devices;
  size_t num_local_devices;
  const Coterie_CliqueRequest* const* requests;
  size_t num_requests;
  int32_t device_ordinal;
  /* Returns UNAVAILABLE, holding nothing, if another run has a lock. */
  bool try_lock;
  /* An array of `num_requests` entries. Each gets a handle, which the caller
   * owns. */
  Coterie_Clique** cliques;
  Coterie_CliqueLock* lock; /* out: the caller owns it */
} Coterie_Client_AcquireCliques_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_AcquireCliques_Args, lock);

/* A run's locks are released when the last of its shares is destroyed.
 * Counterpart: destroying XLA's LockableGpuClique::Lock. */
typedef struct Coterie_CliqueLock_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_CliqueLock* lock;
} Coterie_CliqueLock_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_CliqueLock_Destroy_Args, lock);

/* ------------------------------ Communicators ----------------------------- */

/* Destroys only this handle. Clique_Destroy says when the rank leaves.
 * Counterpart: none. Nearest: ncclCommDestroy. */
typedef struct Coterie_Communicator_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
} Coterie_Communicator_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Destroy_Args, communicator);

/* Counterpart: ncclCommUserRank, ncclCommCount, ncclCommCuDevice. */
typedef struct Coterie_Communicator_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  int32_t rank;           /* out */
  int32_t num_ranks;      /* out */
  int32_t device_ordinal; /* out */
  /* out: the ncclComm_t, or null. It is valid until the clique is poisoned
   * or gone. */
  void* platform_handle;
  /* out: how the latest call was carried out, such as "host/one_shot"; ""
   * before the first. It lives as long as the plugin. */
  const char* last_algorithm;
  /* out: whether DeviceCommunicator_Create can work. The same on every rank. */
  bool supports_device_communicators;
} Coterie_Communicator_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_GetInfo_Args,
                           supports_device_communicators);

/* ------------------------------- Collectives ------------------------------ */

/* Rules for every call in this section:
 *
 * - When it returns, its work is on the stream. Buffers must stay valid until
 *   that work ends.
 * - A communicator takes one call at a time: a call that overlaps another
 *   thread's call is refused with FAILED_PRECONDITION. A communicator's calls
 *   run in the order made, even on different streams. A graph's replay takes
 *   its place in that order when the graph is launched, as in NCCL.
 * - A call refused for its own arguments returns INVALID_ARGUMENT, changes
 *   nothing and can be retried.
 * - A call that fails once accepted poisons the clique, and later calls fail at
 *   once with the same cause. Ranks that disagree about a call get
 *   FAILED_PRECONDITION, showing each side. A rank that never arrives causes
 *   DEADLINE_EXCEEDED, and a rank that dies UNAVAILABLE. A rank that only
 *   sends, such as the root of a broadcast, may finish before the others have
 *   begun, and so get these errors only from a later call.
 * - On a GPU, and on a stream of "host", each element of a failed call's output
 *   is either right or *poison*, with all its bits set, before later work
 *   on the stream can read it. That holds for every replay too. See also
 *   Coterie_FailureCallback. A blocking call on "host" returns its failure.
 * - `count` is in elements and may be 0. Buffers are aligned to their element
 *   (to its real part, if complex), may be larger than needed, and may be null
 *   where no byte is needed. They overlap only as "in place" says. */

typedef int32_t Coterie_ElementType;
enum {
  COTERIE_TYPE_BOOL = 1, /* One byte, 0 or 1. */
  COTERIE_TYPE_S8 = 2,
  COTERIE_TYPE_S16 = 3,
  COTERIE_TYPE_S32 = 4,
  COTERIE_TYPE_S64 = 5,
  COTERIE_TYPE_U8 = 6,
  COTERIE_TYPE_U16 = 7,
  COTERIE_TYPE_U32 = 8,
  COTERIE_TYPE_U64 = 9,
  COTERIE_TYPE_F8E4M3FN = 10,
  COTERIE_TYPE_F8E5M2 = 11,
  COTERIE_TYPE_F16 = 12,
  COTERIE_TYPE_BF16 = 13,
  COTERIE_TYPE_F32 = 14,
  COTERIE_TYPE_F64 = 15,
  COTERIE_TYPE_C64 = 16,
  COTERIE_TYPE_C128 = 17,
  /* Since 1.1. The remaining types can be moved, but not reduced or used in
   * programs. Each has one byte, unless its comment says otherwise. */
  COTERIE_TYPE_F8E4M3FNUZ = 18,
  COTERIE_TYPE_F8E5M2FNUZ = 19,
  COTERIE_TYPE_F8E8M0FNU = 20,
  COTERIE_TYPE_F4E2M1FNX2 = 21, /* Two 4-bit floats, which count as one. */
  COTERIE_TYPE_F8E5M3FNU = 22,
  /* PyTorch's other types, so that ranks can tell them apart. The integers are
   * not packed. */
  COTERIE_TYPE_S1 = 23,
  COTERIE_TYPE_S2 = 24,
  COTERIE_TYPE_S3 = 25,
  COTERIE_TYPE_S4 = 26,
  COTERIE_TYPE_S5 = 27,
  COTERIE_TYPE_S6 = 28,
  COTERIE_TYPE_S7 = 29,
  COTERIE_TYPE_U1 = 30,
  COTERIE_TYPE_U2 = 31,
  COTERIE_TYPE_U3 = 32,
  COTERIE_TYPE_U4 = 33,
  COTERIE_TYPE_U5 = 34,
  COTERIE_TYPE_U6 = 35,
  COTERIE_TYPE_U7 = 36,
  COTERIE_TYPE_BITS1X8 = 37,
  COTERIE_TYPE_BITS2X4 = 38,
  COTERIE_TYPE_BITS4X2 = 39,
  COTERIE_TYPE_BITS8 = 40,
  COTERIE_TYPE_BITS16 = 41, /* Two bytes. */
  COTERIE_TYPE_C32 = 42,    /* Two f16. */
  COTERIE_TYPE_BC32 = 43    /* Two bf16. */
};

/* docs/numbers.md defines each result to the bit. Complex types have no min or
 * max, and bool has no average. */
typedef int32_t Coterie_Reduction;
enum {
  COTERIE_REDUCTION_SUM = 0,
  COTERIE_REDUCTION_PRODUCT = 1,
  COTERIE_REDUCTION_MIN = 2,
  COTERIE_REDUCTION_MAX = 3,
  COTERIE_REDUCTION_AVERAGE = 4,
  /* Since 1.1. Bitwise, for integers and bool only. Programs lack them. */
  COTERIE_REDUCTION_AND = 5,
  COTERIE_REDUCTION_OR = 6,
  COTERIE_REDUCTION_XOR = 7
};

/* Host memory on "host", device memory elsewhere. `size` is in bytes. These
 * structs never grow. */
typedef struct Coterie_ConstBuffer {
  const void* data;
  size_t size;
} Coterie_ConstBuffer;

typedef struct Coterie_Buffer {
  void* data;
  size_t size;
} Coterie_Buffer;

/* Where a call runs, and whether it gives an event. With neither stream set, it
 * runs on the calling thread on "host", and on CUDA's legacy default stream
 * elsewhere. This struct never grows. */
typedef struct Coterie_Launch {
  Coterie_Stream* stream; /* A stream made by Stream_Create, or */
  void* cuda_stream;      /* the caller's own CUstream. */
  /* Optional: where to put an event, which the caller owns. Refused during
   * graph capture and inside a group. */
  Coterie_Event** event;
} Coterie_Launch;

/* Collective. Both buffers hold `count` elements. In place: send == recv.
 * Counterpart: ncclAllReduce, MPI_Allreduce. */
typedef struct Coterie_Communicator_AllReduce_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  Coterie_Buffer recv;
  uint64_t count;
  Coterie_ElementType element_type;
  Coterie_Reduction reduction;
  Coterie_Launch launch;
} Coterie_Communicator_AllReduce_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_AllReduce_Args, launch);

/* Collective. Both buffers hold `count` elements, and only the root's `send` is
 * used. In place: send == recv.
 * Counterpart: ncclBroadcast, MPI_Bcast. */
typedef struct Coterie_Communicator_Broadcast_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  Coterie_Buffer recv;
  uint64_t count;
  Coterie_ElementType element_type;
  int32_t root;
  Coterie_Launch launch;
} Coterie_Communicator_Broadcast_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Broadcast_Args, launch);

/* Collective. `send` holds a block of `count` elements for each rank, and
 * `recv` holds one block. In place: recv is this rank's block of send.
 * Counterpart: ncclReduceScatter, MPI_Reduce_scatter_block. */
typedef struct Coterie_Communicator_ReduceScatter_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  Coterie_Buffer recv;
  uint64_t count;
  Coterie_ElementType element_type;
  Coterie_Reduction reduction;
  Coterie_Launch launch;
} Coterie_Communicator_ReduceScatter_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_ReduceScatter_Args, launch);

/* Collective. `send` holds one block of `count` elements, and `recv` holds a
 * block for each rank. In place: send is this rank's block of recv.
 * Counterpart: ncclAllGather, MPI_Allgather. */
typedef struct Coterie_Communicator_AllGather_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  Coterie_Buffer recv;
  uint64_t count;
  Coterie_ElementType element_type;
  Coterie_Launch launch;
} Coterie_Communicator_AllGather_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_AllGather_Args, launch);

/* Collective. send[r] goes to rank r, and recv[r] comes from it. Each list has
 * `num_blocks` buffers of `count` elements, one for each rank. Never in place.
 * Counterpart: ncclAlltoAll, MPI_Alltoall. */
typedef struct Coterie_Communicator_AllToAll_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  const Coterie_ConstBuffer* send;
  const Coterie_Buffer* recv;
  size_t num_blocks;
  uint64_t count;
  Coterie_ElementType element_type;
  Coterie_Launch launch;
} Coterie_Communicator_AllToAll_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_AllToAll_Args, launch);

/* Collective. Both buffers hold `count` elements, and only the root's `recv` is
 * used. In place: send == recv.
 * Counterpart: ncclReduce, MPI_Reduce. */
typedef struct Coterie_Communicator_Reduce_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  Coterie_Buffer recv;
  uint64_t count;
  Coterie_ElementType element_type;
  Coterie_Reduction reduction;
  int32_t root;
  Coterie_Launch launch;
} Coterie_Communicator_Reduce_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Reduce_Args, launch);

/* Collective, since 1.1. The root's recv[r] gets the `count` elements of rank
 * r's `send`. On the root the list has `num_blocks` buffers, one for each rank,
 * which may lie anywhere. Other ranks' `recv` and `num_blocks` are not used. In
 * place: the root's send is recv[root].
 * Counterpart: ncclGather, MPI_Gather. */
typedef struct Coterie_Communicator_Gather_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  const Coterie_Buffer* recv;
  size_t num_blocks;
  uint64_t count;
  Coterie_ElementType element_type;
  int32_t root;
  Coterie_Launch launch;
} Coterie_Communicator_Gather_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Gather_Args, launch);

/* Collective, since 1.1. Rank r's `recv` gets the `count` elements of the
 * root's send[r]. On the root the list has `num_blocks` buffers, one for each
 * rank, which may lie anywhere. Other ranks' `send` and `num_blocks` are not
 * used. In place: the root's recv is send[root].
 * Counterpart: ncclScatter, MPI_Scatter. */
typedef struct Coterie_Communicator_Scatter_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  const Coterie_ConstBuffer* send;
  Coterie_Buffer recv;
  size_t num_blocks;
  uint64_t count;
  Coterie_ElementType element_type;
  int32_t root;
  Coterie_Launch launch;
} Coterie_Communicator_Scatter_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Scatter_Args, launch);

enum { COTERIE_MAX_HIDDEN_SIZE = 65536 }; /* Since 1.1. */

/* Collective, since 1.1. An all-reduce, a residual addition and an RMSNorm in
 * one call, on `num_tokens` rows of `hidden_size` elements:
 *
 *   residual_out = (the sum of the ranks' `send`) + residual
 *   normed = residual_out / sqrt(mean of the row's squares + eps)
 *            * (weight + weight_bias)
 *
 * A row's bits depend only on that row, on every backend and with any options.
 * docs/numbers.md defines them. The ranks must agree on the type and the two
 * sizes. All else is each rank's own, and only `send` gains from being in
 * symmetric memory. In place: each output may be `send` or `residual`, except
 * for a `normed` of 8-bit floats.
 * Counterpart: none. Nearest: ncclAllReduce, or FlashInfer's allreduce_fusion.
 */
typedef struct Coterie_Communicator_AllReduceRmsNorm_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  Coterie_ConstBuffer residual; /* Optional: null data adds nothing. */
  Coterie_ConstBuffer weight;   /* One row. */
  Coterie_Buffer normed;
  Coterie_Buffer residual_out;
  uint64_t num_tokens;
  uint64_t hidden_size; /* From 1 to COTERIE_MAX_HIDDEN_SIZE. */
  /* F32, F16 or BF16: the type of all five buffers. */
  Coterie_ElementType element_type;
  float eps;         /* Finite, and not negative. */
  float weight_bias; /* Optional, and finite. Gemma's norm adds 1. */
  /* Optional: one float in the same kind of memory as the buffers. If set,
   * `normed` gets F8E4M3FN elements: the result over this scale, saturated. */
  const float* output_scale;
  Coterie_Launch launch;
} Coterie_Communicator_AllReduceRmsNorm_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_AllReduceRmsNorm_Args, launch);

/* Collective. No rank's stream passes the barrier before every rank's stream
 * has reached it. To wait on the host, wait for the call's event.
 * Counterpart: MPI_Barrier. */
typedef struct Coterie_Communicator_Barrier_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_Launch launch;
} Coterie_Communicator_Barrier_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Barrier_Args, launch);

/* The next three collectives take a different count for each rank. Each of
 * their lists has `num_blocks` entries, one for each rank, and the buffers in a
 * list may lie anywhere. */

/* Collective. recv[r] gets the counts[r] elements of rank r's `send`. All ranks
 * give the same `counts`. In place: send is this rank's buffer of recv.
 * Counterpart: MPI_Allgatherv. */
typedef struct Coterie_Communicator_AllGatherV_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  const Coterie_Buffer* recv;
  const uint64_t* counts;
  size_t num_blocks;
  Coterie_ElementType element_type;
  Coterie_Launch launch;
} Coterie_Communicator_AllGatherV_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_AllGatherV_Args, launch);

/* Collective. Rank r's `recv` gets the reduction of the counts[r] elements of
 * every send[r]. All ranks give the same `counts`. In place: recv is this
 * rank's buffer of send.
 * Counterpart: MPI_Reduce_scatter. */
typedef struct Coterie_Communicator_ReduceScatterV_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  const Coterie_ConstBuffer* send;
  Coterie_Buffer recv;
  const uint64_t* counts;
  size_t num_blocks;
  Coterie_ElementType element_type;
  Coterie_Reduction reduction;
  Coterie_Launch launch;
} Coterie_Communicator_ReduceScatterV_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_ReduceScatterV_Args, launch);

/* Collective. The send_counts[r] elements of send[r] go to rank r, and the
 * recv_counts[r] of recv[r] come from it. The two ranks of each pair must agree
 * on their counts. A Send between them that still awaits its Recv makes the
 * call fail with FAILED_PRECONDITION. Never in place.
 * Counterpart: MPI_Alltoallv. */
typedef struct Coterie_Communicator_AllToAllV_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  const Coterie_ConstBuffer* send;
  const uint64_t* send_counts;
  const Coterie_Buffer* recv;
  const uint64_t* recv_counts;
  size_t num_blocks;
  Coterie_ElementType element_type;
  Coterie_Launch launch;
} Coterie_Communicator_AllToAllV_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_AllToAllV_Args, launch);

/* Sends `send` to each target and fills `recv` from the source, all at once.
 * Only the ranks named take part, and a rank may name itself. With no source,
 * `recv` is zeroed after the sends. With no targets, `send` is not used. In
 * place (send == recv) only with no source, or with this rank as the source.
 * Counterpart: XLA's GpuCommunicator::LaunchCollectivePermute, MPI_Sendrecv. */
typedef struct Coterie_Communicator_Permute_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  Coterie_Buffer recv;
  uint64_t count;
  Coterie_ElementType element_type;
  const int32_t* source;  /* Optional. */
  const int32_t* targets; /* Distinct. */
  size_t num_targets;
  Coterie_Launch launch;
} Coterie_Communicator_Permute_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Permute_Args, launch);

/* Pairs with the peer's next Recv from this rank. Only those two ranks take
 * part. A send might not end before its Recv starts, so ranks that send to each
 * other must do so in a group. A send to this rank itself needs its Recv in the
 * same group.
 * Counterpart: ncclSend, MPI_Send. */
typedef struct Coterie_Communicator_Send_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  uint64_t count;
  Coterie_ElementType element_type;
  int32_t peer;
  Coterie_Launch launch;
} Coterie_Communicator_Send_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Send_Args, launch);

/* Pairs with the peer's next Send to this rank. Only those two ranks take part.
 * Counterpart: ncclRecv, MPI_Recv. */
typedef struct Coterie_Communicator_Recv_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_Buffer recv;
  uint64_t count;
  Coterie_ElementType element_type;
  int32_t peer;
  Coterie_Launch launch;
} Coterie_Communicator_Recv_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Recv_Args, launch);

/* Since 1.1. Tells which algorithm a call would take, and why, without making
 * the call. Every rank gets the same answer. It involves no other rank, but
 * must not overlap a SymmetricMemory_Create on the communicator. The caller
 * owns the blob.
 * Counterpart: none. Nearest: ncclGroupSimulateEnd. */
typedef struct Coterie_Communicator_GetRoute_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  /* Named as in a tuning file: "all_reduce", "broadcast", "reduce_scatter",
   * "all_gather", "all_to_all", "reduce", "barrier", "all_gather_v",
   * "reduce_scatter_v", "all_to_all_v", "gather", "scatter",
   * "all_reduce_rms_norm", or "send_recv", which stands for permutes too. Any
   * other name is refused: puts, signals and tagged transfers have no route. */
  const char* operation;
  /* The bytes of the larger of a rank's two buffers, as in a tuning file. For
   * "all_reduce_rms_norm", a row is taken to have up to 4096 elements. */
  uint64_t size;
  Coterie_ElementType element_type;
  Coterie_Reduction reduction; /* If the operation reduces. */
  /* Optional: a registration of this communicator, at whose start the buffers
   * would lie. It may be smaller than `size`. By default they are ordinary. */
  Coterie_SymmetricMemory* symmetric_memory;
  Coterie_Blob* blob; /* out */
  /* out: as `last_algorithm` would give it. It lives as long as the plugin. */
  const char* algorithm;
  /* out: text for people, which lives as long as the blob. */
  const char* reason;
} Coterie_Communicator_GetRoute_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_GetRoute_Args, reason);

/* Opens a group: until it ends, calls are checked and recorded but not run.
 * Groups nest. A group's calls name the same stream, and EndGroup refuses a
 * group in which one call reads another's output. All ranks must group their
 * collectives in the same way. The collectives run first, perhaps concurrently,
 * and then the group's sends, receives and permutes run together. A group
 * belongs to the rank, not to a thread as in NCCL: it takes the calls of all
 * the rank's handles and threads.
 * Counterpart: ncclGroupStart. */
typedef struct Coterie_Communicator_BeginGroup_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
} Coterie_Communicator_BeginGroup_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_BeginGroup_Args, communicator);

/* Closes the innermost group, even when it returns an error. Closing the
 * outermost runs the calls, or drops them if it returns INVALID_ARGUMENT.
 * Counterpart: ncclGroupEnd. */
typedef struct Coterie_Communicator_EndGroup_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  /* Drops the calls recorded since the matching BeginGroup. */
  bool discard;
  /* Optional, for the outermost group: an event for all its calls. */
  Coterie_Event** event;
} Coterie_Communicator_EndGroup_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_EndGroup_Args, event);

/* ----------------------------- Tagged transfers --------------------------- */

/* Since 1.1, and only on "host": other backends give UNIMPLEMENTED. Any thread
 * may start a tagged transfer, even during another call on the communicator. It
 * never waits, uses no stream, joins no group, and has no order relative to the
 * communicator's other calls, Send and Recv included. Its buffer is in use
 * until its event, which the caller owns, is ready. It moves on in the
 * background.
 *
 * Matching. A message goes to the earliest unmatched receive that has its tag,
 * and names its sender or any source. So messages from one rank with one tag
 * keep their order. A rank may send to itself. If the two types or counts
 * differ, the receive fails with FAILED_PRECONDITION, and so does the send
 * unless it has ended already. The clique is not poisoned.
 *
 * Deadline. It runs only while a thread is in Event_Await on the transfer, or
 * once the transfer has a callback with `may_wait`. So a receive may be posted
 * hours early. A missed deadline poisons the clique, like any other.
 *
 * Failures. A transfer fails with UNAVAILABLE if its peer dies or leaves the
 * clique, but the message of a send that had ended still arrives. A receive
 * from any source fails once no other rank is left. Transfers between the
 * remaining ranks go on, even if the loss has poisoned the clique. Any other
 * failure or cancellation, also after such a loss, ends the tagged transfers of
 * every rank and refuses new ones. A failed receive's buffer is undefined.
 *
 * Destroying the last handle that keeps a clique alive ends its receives with
 * CANCELLED. Its sends go on, and their deadlines run. */

enum { COTERIE_ANY_SOURCE = -1 };

/* Starts a send. A message of up to 32 KiB usually ends at once, but any send
 * might not end before its receive starts.
 * Counterpart: MPI_Isend. */
typedef struct Coterie_Communicator_SendTagged_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  uint64_t count;
  Coterie_ElementType element_type;
  int32_t peer;
  int64_t tag;          /* Any value. */
  Coterie_Event* event; /* out */
} Coterie_Communicator_SendTagged_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_SendTagged_Args, event);

/* Starts a receive, before or after its send.
 * Counterpart: MPI_Irecv. */
typedef struct Coterie_Communicator_RecvTagged_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_Buffer recv;
  uint64_t count;
  Coterie_ElementType element_type;
  int32_t peer; /* A rank, or COTERIE_ANY_SOURCE. */
  int64_t tag;
  Coterie_Event* event; /* out */
} Coterie_Communicator_RecvTagged_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_RecvTagged_Args, event);

/* ---------------------------- Symmetric memory ---------------------------- */

/* The next five sections are for frameworks that write their own kernels;
 * docs/kernels.md teaches them. Rules for their collective calls:
 *
 * - Every rank makes them in the same order, each on its own thread, and
 *   outside groups. They wait for the other ranks on the host, until the
 *   deadline.
 * - They succeed on all ranks or fail on all, naming the ranks at fault. That
 *   includes one rank's bad range, requirement or list. Such a failure leaves
 *   the clique healthy; a missing rank, or ranks in different calls, poison it.
 *
 * The caller owns the handle that such a call gives, and the handle keeps its
 * clique alive. Destroying the handle involves no other rank and does not
 * disturb collectives in flight, but the caller's own kernels that use it must
 * have ended. NCCL's kernel arguments are valid only until the clique is
 * poisoned. */

/* Allocates memory that other processes and GPUs can map, with unspecified
 * contents, aligned to at least 4096 bytes. The caller owns it.
 * Counterpart: ncclMemAlloc, MPI_Alloc_mem. */
typedef struct Coterie_Allocation_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  size_t size;
  int32_t device_ordinal;
  Coterie_Allocation* allocation; /* out */
  void* data;                     /* out */
} Coterie_Allocation_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Allocation_Create_Args, data);

/* Frees the memory once no registration uses it. Never waits for the device.
 * Counterpart: ncclMemFree, MPI_Free_mem. */
typedef struct Coterie_Allocation_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Allocation* allocation;
} Coterie_Allocation_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Allocation_Destroy_Args, allocation);

/* How a multimem is implemented. A multimem joins one range of memory from each
 * rank, so that a kernel can sum over all the ranges or store to them all. */
typedef int32_t Coterie_MultimemKind;
enum {
  COTERIE_MULTIMEM_KIND_HARDWARE = 1, /* NVLS: a CUDA multicast object. */
  COTERIE_MULTIMEM_KIND_SOFTWARE = 2 /* A loop over the ranks, in the kernel. */
};

/* Which API a kernel argument is laid out for. */
typedef int32_t Coterie_KernelAbi;
enum {
  COTERIE_KERNEL_ABI_COTERIE = 1, /* For coterie/kernel.h. */
  /* For NCCL's device API: on "nccl", and on "cuda" without "peer". */
  COTERIE_KERNEL_ABI_NCCL = 2
};

/* Bytes to pass to a kernel by value, aligned to 8. This struct never grows. */
typedef struct Coterie_KernelArgument {
  const void* data;
  size_t size;
  Coterie_KernelAbi abi;
  int32_t version; /* COTERIE_KERNEL_ABI_VERSION, or NCCL's version code. */
} Coterie_KernelArgument;

/* Collective. Registers a range of memory, which stays the caller's, so that
 * every rank can address every other rank's range. The ranges have the same
 * size on all ranks, under 2^40 bytes. A range may be registered with several
 * communicators.
 *
 * Ranks that are threads may register any range. Between processes it must lie
 * in an Allocation or come with a descriptor; on a GPU it may also come from
 * cudaMalloc, or be exportable virtual memory. NCCL takes only virtual memory,
 * at a multiple of 4096 bytes in its allocation.
 *
 * From then on this communicator's collectives may skip the staging copy for
 * buffers in the range. In each call, all ranks must use the same registration
 * at the same offset. A buffer that lies in several registrations counts as
 * being in the oldest.
 *
 * Counterpart: ncclCommWindowRegister, MPI_Win_create. */
typedef struct Coterie_SymmetricMemory_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_Buffer range;
  /* Optional: a file descriptor, which stays the caller's. On "host" it is the
   * file that `range` maps, shared, from `descriptor_offset` on. On a GPU it is
   * the exported allocation that holds `range`, and the offset is not used. */
  const int32_t* descriptor;
  uint64_t descriptor_offset;
  Coterie_SymmetricMemory* symmetric_memory; /* out */
} Coterie_SymmetricMemory_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_SymmetricMemory_Create_Args,
                           symmetric_memory);

/* Involves no other rank. But on "nccl", the next SymmetricMemory_Create or
 * DeviceCommunicator_Create fails with FAILED_PRECONDITION unless all ranks
 * have destroyed the same registrations and device communicators.
 * Counterpart: ncclCommWindowDeregister. */
typedef struct Coterie_SymmetricMemory_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_SymmetricMemory* symmetric_memory;
} Coterie_SymmetricMemory_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_SymmetricMemory_Destroy_Args,
                           symmetric_memory);

/* The outputs live as long as the handle.
 * Counterpart: ncclGetPeerDevicePointer, MPI_Win_shared_query. */
typedef struct Coterie_SymmetricMemory_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_SymmetricMemory* symmetric_memory;
  size_t size; /* out */
  /* out: each rank's range, at an address that this rank can use. Across
   * machines, the addresses of CPU ranks on other machines are null, and so is
   * that of every other GPU. */
  void* const* peer_addresses;
  size_t num_ranks;       /* out */
  void* multimem_address; /* out: null without hardware multicast */
  /* out: a Coterie_KernelWindow, or an ncclWindow_t. */
  Coterie_KernelArgument kernel_argument;
  const char* debug_string; /* out: with the reason, if there is no multicast */
} Coterie_SymmetricMemory_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_SymmetricMemory_GetInfo_Args, debug_string);

/* ----------------------------- Puts and signals --------------------------- */

/* Since 1.1. A put writes into another rank's symmetric memory, and that rank
 * makes no matching call. It learns of the put through a *signal*: a counter
 * that one rank raises and another awaits. Each signal counts separately for
 * each ordered pair of ranks. The clique may have up to 64 ranks. If it spans
 * machines, a rank reaches only the ranks of its own machine or NVLink fabric,
 * and GPUs need NCCL 2.29.
 *
 * Put, Signal and WaitSignal are launched as collectives are, and in order with
 * them, but no other rank takes part. In a group they run after the other
 * calls: first the puts and signals, in their order, and then the waits. */

enum { COTERIE_MAX_SIGNALS = 1024 };

/* Collective. Makes `num_signals` signals, which are numbered from 0 and have
 * not been raised. All ranks give the same number.
 * Counterpart: none. Nearest: ncclPutSignal's sigIdx. */
typedef struct Coterie_Signals_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  int32_t num_signals;      /* From 1 to COTERIE_MAX_SIGNALS. */
  Coterie_Signals* signals; /* out */
} Coterie_Signals_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Signals_Create_Args, signals);

/* Calls that have been launched or captured keep the signals alive. Across
 * machines they are a registration, as SymmetricMemory_Destroy describes.
 * Counterpart: none. Nearest: MPI_Win_free. */
typedef struct Coterie_Signals_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Signals* signals;
} Coterie_Signals_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Signals_Destroy_Args, signals);

/* The outputs live as long as the handle.
 * Counterpart: none. Nearest: MPI_Win_get_attr. */
typedef struct Coterie_Signals_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Signals* signals;
  int32_t num_signals; /* out */
  /* out: a Coterie_KernelSignals, through which your own kernels raise and
   * await the same signals. */
  Coterie_KernelArgument kernel_argument;
} Coterie_Signals_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Signals_GetInfo_Args, kernel_argument);

/* Copies `send` to `offset` in the range that `peer` has registered, and may
 * then raise a signal there. A range that does not lie within the memory is
 * refused. It never waits: the caller must know that the peer has finished with
 * those bytes. `send` may be any buffer, and `peer` may be this rank. The
 * memory and the signals must be this communicator's, or the call is refused.
 * Counterpart: ncclPutSignal, MPI_Put. */
typedef struct Coterie_Communicator_Put_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_ConstBuffer send;
  uint64_t count;
  Coterie_ElementType element_type;
  int32_t peer;
  Coterie_SymmetricMemory* symmetric_memory;
  uint64_t offset;          /* In bytes. */
  Coterie_Signals* signals; /* Optional: if null, no signal is raised. */
  int32_t signal;
  Coterie_Launch launch;
} Coterie_Communicator_Put_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Put_Args, launch);

/* Raises a signal on `peer` by one, after this rank's earlier work.
 * Counterpart: ncclSignal. */
typedef struct Coterie_Communicator_Signal_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  int32_t peer;
  Coterie_Signals* signals;
  int32_t signal;
  Coterie_Launch launch;
} Coterie_Communicator_Signal_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Signal_Args, launch);

/* Waits until `peer` has raised the signal `num_raises` more times than this
 * rank's earlier waits have consumed, and consumes those. So each replay of a
 * graph waits anew. Later work sees all that the peer had put before those
 * raises. The wait has the clique's deadline.
 * Counterpart: ncclWaitSignal. */
typedef struct Coterie_Communicator_WaitSignal_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  int32_t peer;
  Coterie_Signals* signals;
  int32_t signal;
  uint32_t num_raises; /* Optional: zero means 1. */
  /* Optional: the memory that the awaited puts fill. A failed wait poisons it,
   * as a failed receive poisons its output. */
  Coterie_Buffer recv;
  Coterie_Launch launch;
} Coterie_Communicator_WaitSignal_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_WaitSignal_Args, launch);

/* --------------------------- Device communicators ------------------------- */

/* What a kernel needs from a device communicator, like ncclDevCommRequirements.
 * All ranks give the same values. LSA is NCCL's term for the peers whose memory
 * is load/store accessible. */
typedef struct Coterie_DeviceRequirements {
  size_t struct_size;
  Coterie_Extension* extension_start;
  int32_t lsa_barrier_count; /* 0 to 65536. */
  /* Optional, for NCCL's device API: the NCCL_VERSION_CODE of the headers that
   * the kernel was built with. By default, the loaded NCCL's version. */
  int32_t nccl_version;
} Coterie_DeviceRequirements;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_DeviceRequirements, nccl_version);

/* Collective. Makes what a kernel needs to synchronize with its peers. Returns
 * UNIMPLEMENTED, with the reason, where that is not supported.
 * Counterpart: ncclDevCommCreate. */
typedef struct Coterie_DeviceCommunicator_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  const Coterie_DeviceRequirements* requirements;
  Coterie_DeviceCommunicator* device_communicator; /* out */
} Coterie_DeviceCommunicator_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_DeviceCommunicator_Create_Args,
                           device_communicator);

/* Counterpart: ncclDevCommDestroy. */
typedef struct Coterie_DeviceCommunicator_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_DeviceCommunicator* device_communicator;
} Coterie_DeviceCommunicator_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_DeviceCommunicator_Destroy_Args,
                           device_communicator);

/* The outputs live as long as the handle.
 * Counterpart: XLA's GpuDeviceCommunicator::PackKernelArg. */
typedef struct Coterie_DeviceCommunicator_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_DeviceCommunicator* device_communicator;
  void* platform_handle; /* out: an ncclDevComm*, or null */
  /* out: a Coterie_KernelCommunicator, or an ncclDevComm. */
  Coterie_KernelArgument kernel_argument;
  const char* debug_string; /* out */
} Coterie_DeviceCommunicator_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_DeviceCommunicator_GetInfo_Args,
                           debug_string);

/* Puts one of this clique's device communicators in the clique's cache, keyed
 * by rank and requirements. The caller still owns the handle. A second entry
 * with the same key is refused. The clique destroys the entries in ascending
 * order of key, before its communicators.
 * Counterpart: XLA's GpuClique::AddDeviceComm. */
typedef struct Coterie_Clique_AddDeviceCommunicator_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  Coterie_DeviceCommunicator* device_communicator;
} Coterie_Clique_AddDeviceCommunicator_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_AddDeviceCommunicator_Args,
                           device_communicator);

/* Looks in the clique's cache. Gives a new handle, which the caller owns, or
 * returns NOT_FOUND.
 * Counterpart: XLA's GpuClique::device_comm. */
typedef struct Coterie_Clique_FindDeviceCommunicator_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  int32_t rank;
  const Coterie_DeviceRequirements* requirements;
  Coterie_DeviceCommunicator* device_communicator; /* out */
} Coterie_Clique_FindDeviceCommunicator_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_FindDeviceCommunicator_Args,
                           device_communicator);

/* -------------------------------- Multimem -------------------------------- */

/* Which kinds of multimem a caller accepts. */
typedef int32_t Coterie_MultimemNeed;
enum {
  /* Without multicast, FAILED_PRECONDITION with the reason. */
  COTERIE_MULTIMEM_NEED_HARDWARE = 0,
  /* Without multicast, all ranks fall back to software together. */
  COTERIE_MULTIMEM_NEED_ANY = 1,
  /* Uses none of the few NVLS multicast slots, and adds in rank order. */
  COTERIE_MULTIMEM_NEED_SOFTWARE = 2
};

/* Collective, on one machine. Joins the ranks' ranges into one multimem. The
 * ranges start on a multiple of 16 bytes, and obey the rules of
 * SymmetricMemory_Create with no descriptor. A multimem is only for the
 * caller's kernels: collectives do not use it.
 * Counterpart: XLA's CollectiveMultimem::Allocate. */
typedef struct Coterie_Multimem_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_Buffer range;
  Coterie_MultimemNeed need;
  Coterie_Multimem* multimem; /* out */
} Coterie_Multimem_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Multimem_Create_Args, multimem);

/* Counterpart: destroying XLA's CollectiveMultimem. */
typedef struct Coterie_Multimem_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Multimem* multimem;
} Coterie_Multimem_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Multimem_Destroy_Args, multimem);

/* The outputs live as long as the handle.
 * Counterpart: ncclGetLsaMultimemDevicePointer. */
typedef struct Coterie_Multimem_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Multimem* multimem;
  Coterie_MultimemKind kind; /* out */
  size_t size;               /* out */
  void* address;             /* out: null if the kind is software */
  /* out: a Coterie_KernelWindow, on every backend. */
  Coterie_KernelArgument kernel_argument;
  const char* debug_string; /* out: with the reason, if there is no multicast */
} Coterie_Multimem_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Multimem_GetInfo_Args, debug_string);

/* Creates a registry, which makes the multimems that one device's run asks for,
 * and keeps them for later runs. It keys each multimem by communicator (and
 * thus by clique), address and size. It notices when that memory has been
 * freed. The caller owns the registry.
 * Counterpart: XLA's CollectiveMultimemRegistry. */
typedef struct Coterie_MultimemRegistry_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_MultimemNeed need;
  Coterie_MultimemRegistry* registry; /* out */
} Coterie_MultimemRegistry_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_MultimemRegistry_Create_Args, registry);

/* Handles that the registry gave out stay valid.
 * Counterpart: destroying XLA's CollectiveMultimemRegistry. */
typedef struct Coterie_MultimemRegistry_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_MultimemRegistry* registry;
} Coterie_MultimemRegistry_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_MultimemRegistry_Destroy_Args, registry);

/* Asks the next Build for a multimem. Asking again changes nothing.
 * Counterpart: XLA's CollectiveMultimemRegistry::Request. */
typedef struct Coterie_MultimemRegistry_Request_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_MultimemRegistry* registry;
  Coterie_Communicator* communicator;
  Coterie_Buffer range;
} Coterie_MultimemRegistry_Request_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_MultimemRegistry_Request_Args, range);

/* Makes the requested multimems. Collective in each clique that has requests,
 * in the order in which the cliques were first named. A multimem that all ranks
 * have kept is used again. Ranks whose requests differ in number or size get
 * FAILED_PRECONDITION, showing each side. A rank with no request at all does
 * not join, so the other ranks name it at the deadline. The call stops at the
 * first error, and clears the requests whether it fails or not.
 * Counterpart: XLA's CollectiveMultimemRegistry::Build. */
typedef struct Coterie_MultimemRegistry_Build_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_MultimemRegistry* registry;
} Coterie_MultimemRegistry_Build_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_MultimemRegistry_Build_Args, registry);

/* Gives a new handle, which the caller owns, or returns NOT_FOUND unless
 * exactly this request has been built.
 * Counterpart: XLA's CollectiveMultimemRegistry::Get. */
typedef struct Coterie_MultimemRegistry_Get_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_MultimemRegistry* registry;
  Coterie_Communicator* communicator;
  Coterie_Buffer range;
  Coterie_Multimem* multimem; /* out */
} Coterie_MultimemRegistry_Get_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_MultimemRegistry_Get_Args, multimem);

/* ----------------------------- Kernel metadata ---------------------------- */

/* Collective, on one machine. Collects the address of each of a kernel's
 * parameters on every rank, as this rank can use it. All ranks give the same
 * number of parameters, at most 4096. Their sizes may differ, and an empty
 * parameter's address is null. Each parameter lies in symmetric memory of this
 * communicator, or could be registered as such.
 * Counterpart: XLA's CollectiveMetadataThunk::CollectParamToPeers. */
typedef struct Coterie_KernelMetadata_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  const Coterie_Buffer* parameters;
  size_t num_parameters;
  /* Optional: the multimem whose address goes into the metadata block. */
  Coterie_Multimem* multimem;
  Coterie_KernelMetadata* metadata; /* out */
} Coterie_KernelMetadata_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_KernelMetadata_Create_Args, metadata);

/* Counterpart: none. Nearest: destroying XLA's CollectiveMetadataThunk. */
typedef struct Coterie_KernelMetadata_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_KernelMetadata* metadata;
} Coterie_KernelMetadata_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_KernelMetadata_Destroy_Args, metadata);

/* The outputs live as long as the handle.
 * Counterpart: the result of XLA's
 * CollectiveMetadataThunk::CollectParamToPeers. */
typedef struct Coterie_KernelMetadata_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_KernelMetadata* metadata;
  size_t num_parameters; /* out */
  size_t num_ranks;      /* out */
  /* out: parameter p on rank r is at [p * num_ranks + r]. */
  void* const* addresses;
  size_t block_size; /* out: 24 bytes, and 8 for each address */
} Coterie_KernelMetadata_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_KernelMetadata_GetInfo_Args, block_size);

/* Builds the metadata block, which is a Coterie_KernelMetadataHeader and its
 * table, and copies it to `block`, which is aligned to 8 and has exactly
 * `block_size` bytes. The copy comes after the stream's earlier work, and the
 * call waits for it. The call gives no event, and cannot be captured in a
 * graph.
 * Counterpart: XLA's CollectiveMetadataThunk::CopyCollectiveMetadataToDevice.
 */
typedef struct Coterie_KernelMetadata_CopyToDevice_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_KernelMetadata* metadata;
  Coterie_Buffer block;
  Coterie_Launch launch;
} Coterie_KernelMetadata_CopyToDevice_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_KernelMetadata_CopyToDevice_Args, launch);

/* Gives the part of `block` that holds one parameter's address on each rank.
 * Counterpart: XLA's CollectiveMetadataThunk::GetParameterDeviceMemoryBase. */
typedef struct Coterie_KernelMetadata_GetParameter_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_KernelMetadata* metadata;
  Coterie_Buffer block;
  size_t parameter_index;
  Coterie_Buffer view; /* out */
} Coterie_KernelMetadata_GetParameter_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_KernelMetadata_GetParameter_Args, view);

/* ---------------------------- Building programs --------------------------- */

/* A program is a sequence of thunks, which is XLA's word for the steps that a
 * runtime executes. Thunks work on numbered allocations, and all the program's
 * devices run the same thunks. docs/programs.md teaches programs. program.proto
 * defines the fields that the calls below fill in, and program_limits.h bounds
 * them. */

typedef int32_t Coterie_ThunkKind;
enum {
  COTERIE_THUNK_ALL_REDUCE = 1,
  COTERIE_THUNK_BROADCAST = 2,
  COTERIE_THUNK_REDUCE_SCATTER = 3,
  COTERIE_THUNK_ALL_GATHER = 4,
  COTERIE_THUNK_ALL_TO_ALL = 5,
  COTERIE_THUNK_PERMUTE = 6,
  COTERIE_THUNK_SEND = 7,
  COTERIE_THUNK_RECV = 8,
  COTERIE_THUNK_ALL_REDUCE_RMS_NORM = 9, /* Since 1.1. */
  /* The rest are not collectives. */
  COTERIE_THUNK_DONE = 64,
  COTERIE_THUNK_METADATA = 65,
  COTERIE_THUNK_CALL = 66
};

typedef int32_t Coterie_GroupMode;
enum {
  COTERIE_GROUP_CROSS_REPLICA = 0,
  COTERIE_GROUP_CROSS_PARTITION = 1,
  COTERIE_GROUP_CROSS_REPLICA_AND_PARTITION = 2,
  COTERIE_GROUP_FLATTENED = 3
};

typedef int32_t Coterie_MemorySpace;
enum {
  COTERIE_MEMORY_DEFAULT = 0,
  /* The whole allocation could be registered as symmetric memory. */
  COTERIE_MEMORY_COLLECTIVE = 1
};

typedef int32_t Coterie_ShapeKind;
enum {
  COTERIE_SHAPE_DENSE = 0,
  COTERIE_SHAPE_SPARSE = 1,
  COTERIE_SHAPE_TUPLE = 2,
  COTERIE_SHAPE_TOKEN = 3
};

/* These five structs never grow. */
typedef struct Coterie_ThunkInfo {
  int64_t id;             /* Not negative. */
  const char* annotation; /* Optional. */
} Coterie_ThunkInfo;

typedef struct Coterie_Slice {
  uint32_t allocation;
  Coterie_MemorySpace memory_space;
  uint64_t offset;
  uint64_t size;
} Coterie_Slice;

typedef struct Coterie_Operand {
  Coterie_Slice source;      /* Not used by a receive. */
  Coterie_Slice destination; /* Not used by a send. */
  uint64_t count;            /* The elements of one rank's block. */
  Coterie_ElementType element_type;
} Coterie_Operand;

typedef struct Coterie_BufferUse {
  Coterie_Slice slice;
  bool is_written;
} Coterie_BufferUse;

typedef struct Coterie_Shape {
  const int64_t* dimensions;
  /* Optional: the dimensions from fastest to slowest. By default row-major. */
  const int64_t* minor_to_major;
  size_t num_dimensions;
  Coterie_ElementType element_type;
  Coterie_ShapeKind kind;
} Coterie_Shape;

/* Checks whether a collective on operands of these shapes can be a thunk. If
 * not, returns ABORTED, and says what to change.
 * Counterpart: XLA's AllGatherStartThunk::CheckImplementable. */
typedef struct Coterie_Collective_CheckImplementable_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ThunkKind kind;
  Coterie_Reduction reduction; /* If it reduces. */
  const Coterie_Shape* operands;
  size_t num_operands;
  /* What an all-gather joins, or a reduce-scatter or an all-to-all cuts. */
  int64_t dimension;
} Coterie_Collective_CheckImplementable_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Collective_CheckImplementable_Args,
                           dimension);

/* The caller owns the builder, and uses it from one thread at a time. A call
 * that the builder refuses changes nothing.
 * Counterpart: none. Nearest: XLA's ThunkSequence. */
typedef struct Coterie_ProgramBuilder_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  uint32_t num_replicas;   /* Optional: by default 1. */
  uint32_t num_partitions; /* Optional: by default 1. */
  /* Optional: the global device id at [replica * num_partitions + partition].
   * By default that index. */
  const int64_t* devices;
  const uint64_t* allocation_sizes;
  size_t num_allocations;
  Coterie_ProgramBuilder* builder; /* out */
} Coterie_ProgramBuilder_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_Create_Args, builder);

/* Counterpart: none. Nearest: destroying XLA's ThunkSequence. */
typedef struct Coterie_ProgramBuilder_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ProgramBuilder* builder;
} Coterie_ProgramBuilder_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_Destroy_Args, builder);

/* Adds a grouping, which divides the devices into groups, for any number of
 * thunks to use. The mode follows from the channel id and the flag, as in XLA,
 * whose all-gather, all-reduce and reduce-scatter always have the flag.
 * Counterpart: XLA's GetCollectiveOpGroupMode. */
typedef struct Coterie_ProgramBuilder_AddGrouping_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ProgramBuilder* builder;
  const uint32_t* ids; /* The replica groups, one after another. */
  const size_t* group_sizes;
  size_t num_groups;                 /* None means one group of all. */
  const int64_t* channel_id;         /* Optional. Only its presence matters. */
  const bool* use_global_device_ids; /* Optional. */
  int32_t grouping;                  /* out: its number in the program */
  Coterie_GroupMode mode;            /* out */
} Coterie_ProgramBuilder_AddGrouping_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_AddGrouping_Args, mode);

/* Since 1.1. The rest of a thunk's Communicator_AllReduceRmsNorm. The thunk has
 * one operand, whose source is `send`, whose destination is `residual_out`, and
 * whose count is a multiple of `hidden_size`. */
typedef struct Coterie_RmsNorm {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Slice weight;
  Coterie_Slice normed;
  const Coterie_Slice* residual;     /* Optional. */
  const Coterie_Slice* output_scale; /* Optional. */
  uint64_t hidden_size;
  float eps;
  float weight_bias; /* Optional. */
} Coterie_RmsNorm;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_RmsNorm, weight_bias);

/* Adds a thunk that runs one collective on all its operands.
 * Counterpart: XLA's CollectiveThunk, such as AllGatherStartThunk. */
typedef struct Coterie_ProgramBuilder_AddCollective_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ProgramBuilder* builder;
  Coterie_ThunkInfo thunk;
  Coterie_ThunkKind kind;
  int32_t grouping;
  const Coterie_Operand* operands;
  size_t num_operands;
  Coterie_Reduction reduction;
  int32_t root;
  /* For a permute, a send or a receive: sources[i] sends to targets[i]. */
  const int32_t* sources;
  const int32_t* targets;
  size_t num_pairs;
  bool is_asynchronous; /* Needs a done thunk later on. */
  bool use_symmetric_buffer;
  bool p2p_memcpy_enabled;
  uint64_t async_id; /* out: for ProgramBuilder_AddDone */
  /* Since 1.1: for ALL_REDUCE_RMS_NORM, and for no other kind. */
  const Coterie_RmsNorm* rms_norm;
} Coterie_ProgramBuilder_AddCollective_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_AddCollective_Args, rms_norm);

/* Adds a done thunk, which makes later thunks wait for the asynchronous
 * collective with this `async_id`. The host does not wait.
 * Counterpart: XLA's CollectiveDoneThunk. */
typedef struct Coterie_ProgramBuilder_AddDone_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ProgramBuilder* builder;
  Coterie_ThunkInfo thunk;
  uint64_t async_id;
} Coterie_ProgramBuilder_AddDone_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_AddDone_Args, async_id);

/* Adds a thunk that fills `result`, of exactly 24 + 8 * parameters * ranks
 * bytes, with kernel metadata. The metadata's multimem address maps the whole
 * allocation of the first parameter in COTERIE_MEMORY_COLLECTIVE, or is null.
 * Counterpart: XLA's CollectiveMetadataThunk. */
typedef struct Coterie_ProgramBuilder_AddMetadata_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ProgramBuilder* builder;
  Coterie_ThunkInfo thunk;
  int32_t grouping; /* COTERIE_GROUP_CROSS_REPLICA_AND_PARTITION. */
  const Coterie_Slice* parameters;
  size_t num_parameters;
  Coterie_Slice result;
} Coterie_ProgramBuilder_AddMetadata_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_AddMetadata_Args, result);

/* Adds a thunk that runs the executor's callback of this name, on the buffers
 * in `uses`.
 * Counterpart: XLA's CustomCallThunk. */
typedef struct Coterie_ProgramBuilder_AddCall_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ProgramBuilder* builder;
  Coterie_ThunkInfo thunk;
  const char* name;
  const Coterie_BufferUse* uses;
  size_t num_uses;
} Coterie_ProgramBuilder_AddCall_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_AddCall_Args, num_uses);

/* Checks the thunks against each other, and gives a program of them, which the
 * caller owns. The builder stays usable.
 * Counterpart: none. Nearest: PJRT_Compile. */
typedef struct Coterie_ProgramBuilder_Build_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ProgramBuilder* builder;
  Coterie_Program* program; /* out */
} Coterie_ProgramBuilder_Build_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_Build_Args, program);

/* -------------------------------- Programs -------------------------------- */

/* Reads and checks what Program_Save wrote. A newer format is refused with
 * UNIMPLEMENTED, and other bad bytes with INVALID_ARGUMENT. The caller owns the
 * program, which never changes.
 * Counterpart: PJRT_Executable_DeserializeAndLoad. */
typedef struct Coterie_Program_Load_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  const void* data;
  size_t size;
  /* Optional: a device assignment to use in place of the saved one. */
  const int64_t* devices;
  size_t num_devices;
  Coterie_Program* program; /* out */
} Coterie_Program_Load_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Program_Load_Args, program);

/* The program's executors keep working.
 * Counterpart: PJRT_Executable_Destroy. */
typedef struct Coterie_Program_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Program* program;
} Coterie_Program_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Program_Destroy_Args, program);

/* Serializes the program as a coterie.proto.Program. The caller owns the blob.
 * Counterpart: PJRT_Executable_Serialize. */
typedef struct Coterie_Program_Save_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Program* program;
  Coterie_Blob* blob; /* out */
  const void* data;   /* out: lives as long as the blob */
  size_t size;        /* out */
} Coterie_Program_Save_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Program_Save_Args, size);

/* The outputs live as long as the program.
 * Counterpart: PJRT_Executable_NumReplicas, PJRT_Executable_NumPartitions. */
typedef struct Coterie_Program_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Program* program;
  uint32_t num_replicas;            /* out */
  uint32_t num_partitions;          /* out */
  const int64_t* devices;           /* out: the assignment */
  const uint64_t* allocation_sizes; /* out */
  size_t num_allocations;           /* out */
  size_t num_groupings;             /* out */
  size_t num_thunks;                /* out */
} Coterie_Program_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Program_GetInfo_Args, num_thunks);

/* The outputs live as long as both the program and the blob, which the caller
 * owns.
 * Counterpart: XLA's Thunk::kind, Thunk::buffer_uses. */
typedef struct Coterie_Program_GetThunk_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Program* program;
  size_t index;
  Coterie_Blob* blob;      /* out */
  Coterie_ThunkInfo thunk; /* out */
  Coterie_ThunkKind kind;  /* out */
  int32_t grouping;        /* out: -1 for a done or a call */
  /* out: for a collective, each operand's source and then its destination. For
   * metadata, only its result. */
  const Coterie_BufferUse* uses;
  size_t num_uses; /* out */
} Coterie_Program_GetThunk_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Program_GetThunk_Args, num_uses);

/* The outputs live as long as the blob, which the caller owns.
 * Counterpart: XLA's GetParticipatingDevicesGroups. */
typedef struct Coterie_Program_GetDeviceGroups_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Program* program;
  int32_t grouping;
  Coterie_GroupMode mode; /* out */
  Coterie_Blob* blob;     /* out */
  const int64_t* devices; /* out: the groups one after another, each by rank */
  const size_t* group_sizes; /* out */
  size_t num_groups;         /* out */
  bool is_degenerate;        /* out: whether every group has one device */
} Coterie_Program_GetDeviceGroups_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Program_GetDeviceGroups_Args, is_degenerate);

/* ---------------------------- Running programs ---------------------------- */

/* The arguments of a call thunk's callback. Nothing here outlives the callback.
 */
typedef struct Coterie_Callback_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  void* user_arg;
  Coterie_ThunkInfo thunk;
  int64_t device;
  const Coterie_Buffer* buffers; /* One for each use. */
  size_t num_buffers;
  void* cuda_stream; /* The run's stream. */
} Coterie_Callback_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Callback_Args, cuda_stream);

/* On a GPU, `call` runs within Executor_Run, with the device current, and puts
 * its work on the stream. On "host" it does the work, in the stream's order and
 * on its thread. It returns null, or an error made by Error_Create, which fails
 * the run. This struct never grows. */
typedef struct Coterie_Callback {
  const char* name;
  Coterie_Error* (*call)(Coterie_Callback_Args* args);
  void* user_arg;
} Coterie_Callback;

/* Prepares a program for one of its devices. The caller owns the executor,
 * which caches what later runs can reuse. The callbacks and `side_cuda_stream`
 * must stay usable until the executor is destroyed and its work has ended.
 * Counterpart: none. Nearest: PJRT_LoadedExecutable. */
typedef struct Coterie_Executor_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  Coterie_Program* program;
  int64_t device;
  int32_t device_ordinal;
  /* Optional: this client's devices in the program. By default `device`. */
  const int64_t* local_devices;
  size_t num_local_devices;
  const Coterie_Callback* callbacks; /* One for each name in the program. */
  size_t num_callbacks;
  /* These two go into the cliques' keys. */
  int64_t communication_id;
  /* Optional: the incarnation id of each device's process, in the order of the
   * device assignment. */
  const uint64_t* incarnations;
  /* Optional: the stream for asynchronous collectives. Set at most one of the
   * two. By default the executor makes a stream, if the program needs one. */
  Coterie_Stream* side_stream;
  void* side_cuda_stream;
  Coterie_Executor* executor; /* out */
} Coterie_Executor_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Executor_Create_Args, executor);

/* Work in flight still runs, and graphs stay valid.
 * Counterpart: PJRT_LoadedExecutable_Destroy. */
typedef struct Coterie_Executor_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Executor* executor;
} Coterie_Executor_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Executor_Destroy_Args, executor);

/* Collective among the program's devices, each on its own thread. Acquires the
 * cliques, builds multimem, initializes the thunks and executes them. When the
 * call returns, the work is on the stream, which may be capturing a graph, and
 * the locks are released. An executor takes one call at a time.
 *
 * An error names the thunk that failed, if any, and the devices at fault. A
 * failure after the cliques were acquired poisons them all. The next run gets
 * new cliques.
 *
 * A buffer may be freed once every device's run has ended, with one exception.
 * CUDA forbids freeing cudaMalloc's memory while another process maps it, which
 * happens for symmetric memory, metadata and peer copies. Keep such a buffer
 * until a run has been given another buffer in its place, or the executors are
 * destroyed.
 *
 * Counterpart: PJRT_LoadedExecutable_Execute. */
typedef struct Coterie_Executor_Run_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Executor* executor;
  int64_t run_id; /* As in Client_AcquireCliques. */
  /* One for each allocation, aligned to 16 bytes. They do not overlap. */
  const Coterie_Buffer* buffers;
  size_t num_buffers;
  Coterie_Launch launch;
  /* Optional, for profilers: called on this thread before each thunk is
   * enqueued, and after the last with the number of thunks. */
  void (*before_thunk)(size_t index, void* user_arg);
  void* before_thunk_user_arg;
} Coterie_Executor_Run_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Executor_Run_Args, before_thunk_user_arg);

/* -------------------------------- The table ------------------------------- */

/* This struct never grows. */
typedef struct Coterie_ApiVersion {
  size_t struct_size;
  Coterie_Extension* extension_start;
  int32_t major_version;
  int32_t minor_version;
} Coterie_ApiVersion;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ApiVersion, minor_version);

/* Applies X to the name of every function, in the table's order. The entry
 * `Name` takes a `Coterie_Name_Args*`. */
#define COTERIE_FOR_EACH_FUNCTION(X) \
  X(Error_Create)                    \
  X(Error_Destroy)                   \
  X(Error_GetInfo)                   \
  X(Blob_Destroy)                    \
  X(Event_Destroy)                   \
  X(Event_IsReady)                   \
  X(Event_Await)                     \
  X(Event_OnReady)                   \
  X(Client_Create)                   \
  X(Client_Destroy)                  \
  X(Client_GetInfo)                  \
  X(Client_GetCapabilities)          \
  X(Client_Cancel)                   \
  X(Client_UpdateTaskStates)         \
  X(Stream_Create)                   \
  X(Stream_Destroy)                  \
  X(Stream_GetInfo)                  \
  X(Stream_Synchronize)              \
  X(Clique_Create)                   \
  X(Clique_Destroy)                  \
  X(Clique_GetInfo)                  \
  X(Clique_GetCommunicator)          \
  X(Clique_CheckHealth)              \
  X(Clique_Cancel)                   \
  X(Clique_IsCancelled)              \
  X(Clique_Abort)                    \
  X(Clique_Regroup)                  \
  X(Clique_GetFlightRecord)          \
  X(Clique_Split)                    \
  X(Client_AcquireCliques)           \
  X(CliqueLock_Destroy)              \
  X(Communicator_Destroy)            \
  X(Communicator_GetInfo)            \
  X(Communicator_AllReduce)          \
  X(Communicator_Broadcast)          \
  X(Communicator_ReduceScatter)      \
  X(Communicator_AllGather)          \
  X(Communicator_AllToAll)           \
  X(Communicator_Reduce)             \
  X(Communicator_Barrier)            \
  X(Communicator_AllGatherV)         \
  X(Communicator_ReduceScatterV)     \
  X(Communicator_AllToAllV)          \
  X(Communicator_Permute)            \
  X(Communicator_Send)               \
  X(Communicator_Recv)               \
  X(Communicator_BeginGroup)         \
  X(Communicator_EndGroup)           \
  X(Allocation_Create)               \
  X(Allocation_Destroy)              \
  X(SymmetricMemory_Create)          \
  X(SymmetricMemory_Destroy)         \
  X(SymmetricMemory_GetInfo)         \
  X(DeviceCommunicator_Create)       \
  X(DeviceCommunicator_Destroy)      \
  X(DeviceCommunicator_GetInfo)      \
  X(Clique_AddDeviceCommunicator)    \
  X(Clique_FindDeviceCommunicator)   \
  X(Multimem_Create)                 \
  X(Multimem_Destroy)                \
  X(Multimem_GetInfo)                \
  X(MultimemRegistry_Create)         \
  X(MultimemRegistry_Destroy)        \
  X(MultimemRegistry_Request)        \
  X(MultimemRegistry_Build)          \
  X(MultimemRegistry_Get)            \
  X(KernelMetadata_Create)           \
  X(KernelMetadata_Destroy)          \
  X(KernelMetadata_GetInfo)          \
  X(KernelMetadata_CopyToDevice)     \
  X(KernelMetadata_GetParameter)     \
  X(Collective_CheckImplementable)   \
  X(ProgramBuilder_Create)           \
  X(ProgramBuilder_Destroy)          \
  X(ProgramBuilder_AddGrouping)      \
  X(ProgramBuilder_AddCollective)    \
  X(ProgramBuilder_AddDone)          \
  X(ProgramBuilder_AddMetadata)      \
  X(ProgramBuilder_AddCall)          \
  X(ProgramBuilder_Build)            \
  X(Program_Load)                    \
  X(Program_Destroy)                 \
  X(Program_Save)                    \
  X(Program_GetInfo)                 \
  X(Program_GetThunk)                \
  X(Program_GetDeviceGroups)         \
  X(Executor_Create)                 \
  X(Executor_Destroy)                \
  X(Executor_Run)                    \
  X(Clique_GetAlgorithm)             \
  X(Stream_AddCallback)              \
  X(Communicator_Gather)             \
  X(Communicator_Scatter)            \
  X(Communicator_SendTagged)         \
  X(Communicator_RecvTagged)         \
  X(Event_GetSource)                 \
  X(Clique_SetTimeout)               \
  X(Clique_GetTopologyDescription)   \
  X(Communicator_GetRoute)           \
  X(Communicator_AllReduceRmsNorm)   \
  X(Signals_Create)                  \
  X(Signals_Destroy)                 \
  X(Signals_GetInfo)                 \
  X(Communicator_Put)                \
  X(Communicator_Signal)             \
  X(Communicator_WaitSignal)         \
  X(Clique_CreateForJob)

typedef struct Coterie_Api {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ApiVersion version;
#define COTERIE_DECLARE_ENTRY(name) \
  Coterie_Error* (*name)(Coterie_##name##_Args * args);
  COTERIE_FOR_EACH_FUNCTION(COTERIE_DECLARE_ENTRY)
#undef COTERIE_DECLARE_ENTRY
} Coterie_Api;

/* The plugin's only export. The table lives as long as the process.
 * Counterpart: GetPjrtApi. */
const Coterie_Api* GetCoterieApi(void);

#ifdef __cplusplus
}
#endif

#endif /* COTERIE_COTERIE_H_ */
