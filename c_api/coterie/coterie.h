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
 * not know; so an older one ignores newer inputs and leaves newer outputs
 * alone. In a struct that the plugin fills, read nothing past `struct_size`.
 * Text meant for people, such as a message or a `debug_string`, may change.
 *
 * Handles may be destroyed in any order and from any thread, though not while
 * another call is using the same handle. Destroying null does nothing. In a
 * forked child, calls on inherited handles return FAILED_PRECONDITION and
 * destroying them does nothing.
 *
 * Unless its comment says otherwise, a function is thread-safe and involves no
 * other rank.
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

/* Makes an error for a callback to return. The caller owns it. */
typedef struct Coterie_Error_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Code code;    /* Any but OK. */
  const char* message;  /* Optional. */
  Coterie_Error* error; /* out */
} Coterie_Error_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Error_Create_Args, error);

typedef struct Coterie_Error_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Error* error;
} Coterie_Error_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Error_Destroy_Args, error);

/* The outputs live as long as the error. */
typedef struct Coterie_Error_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  const Coterie_Error* error;
  Coterie_Code code;             /* out */
  const char* message;           /* out */
  const int32_t* ranks_at_fault; /* out: ascending */
  size_t num_ranks_at_fault;     /* out: 0 if no rank is to blame */
  /* out, since 1.1: the global device ids of the ranks at fault, ascending.
   * They may lie outside the clique that has failed, if its ranks only waited.
   */
  const int64_t* devices_at_fault;
  size_t num_devices_at_fault; /* out */
} Coterie_Error_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Error_GetInfo_Args, num_devices_at_fault);

/* ---------------------------------- Blobs --------------------------------- */

/* A blob owns bytes that a call has given out. */
typedef struct Coterie_Blob_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Blob* blob;
} Coterie_Blob_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Blob_Destroy_Args, blob);

/* ---------------------------------- Events -------------------------------- */

/* An event becomes ready when its work has finished, not merely been enqueued,
 * and carries that work's status. On a GPU, work that ends within some
 * milliseconds before its clique is poisoned may carry that failure. Destroying
 * an event leaves the work and its callbacks alone. */
typedef struct Coterie_Event_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Event* event;
} Coterie_Event_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Event_Destroy_Args, event);

/* Never waits. Once it is ready, Event_Await gives its status at once. */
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
 */
typedef struct Coterie_Event_Await_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Event* event;
  /* Optional: by default the work's own deadline ends the wait. */
  int64_t timeout_ms;
} Coterie_Event_Await_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Event_Await_Args, timeout_ms);

/* The callback owns `error`, which is null on success. */
typedef void (*Coterie_Event_Callback)(Coterie_Error* error, void* user_arg);

/* Runs `callback` once: in this call if the event is ready, otherwise on a
 * thread of the plugin's, where it must not wait for other events or ranks. */
typedef struct Coterie_Event_OnReady_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Event* event;
  Coterie_Event_Callback callback;
  void* user_arg;
} Coterie_Event_OnReady_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Event_OnReady_Args, user_arg);

/* ----------------------------- Key-value stores --------------------------- */

/* The framework's store, through which ranks find each other. The callbacks
 * must be thread-safe. They return null, or an error made by Error_Create,
 * which the plugin then owns. Keys are ASCII and values are arbitrary bytes. */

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

/* Stores a value. If the key has one, the store may keep that and return
 * ALREADY_EXISTS, or replace it. */
typedef struct Coterie_Store_Put_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  void* user_arg;
  const char* key;
  const char* value;
  size_t value_size;
} Coterie_Store_Put_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Store_Put_Args, value_size);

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
} Coterie_Store;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Store, get);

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

/* What a failure callback is told. Nothing here outlives that call. */
typedef struct Coterie_Failure_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  void* user_arg;
  /* What poisoned the clique, with its devices at fault. The plugin owns it. */
  const Coterie_Error* error;
  const char* clique_id; /* As Clique_GetInfo gives it. */
  /* The clique whose failed work this work came after, or else `clique_id`. */
  const char* origin_id;
  int32_t rank;   /* The local rank whose work has failed. */
  int64_t device; /* That rank's global device id. */
  /* Whether the work was launched after the client had heard of the failure. */
  bool is_repeat;
} Coterie_Failure_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Failure_Args, is_repeat);

/* Tells a client that a call on a GPU has failed, before anything can read its
 * output: the call's stream is held until the callback returns, or for a minute
 * at most. It runs on a thread of the plugin's. It must not wait for the GPU or
 * for another rank, and may call no function here but Error_GetInfo.
 *
 * It runs once for each local rank whose work fails, and stands for all the
 * work that the rank has launched. A clique that is poisoned while it is idle
 * does not cause it. Later calls are refused, but a graph can still be
 * replayed. A replay that is launched after Clique_CheckHealth has returned the
 * failure runs the callback again, with `is_repeat`. That run too stands for
 * all the replays that have been launched by then.
 *
 * When the callback returns, the device's other cliques are poisoned too if
 * they have unfinished work, since that may read the failed call's output.
 * Cliques that were formed after the failure are spared. NCCL has no
 * counterpart. */
typedef void (*Coterie_FailureCallback)(Coterie_Failure_Args* args);

/* A client holds a backend, options and a store. One serves a whole process.
 * The caller owns it. Its callbacks must stay usable until it and everything
 * made from it are destroyed and their work has finished. */
typedef struct Coterie_Client_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  /* An option left out takes its COTERIE_<NAME> variable, then its default. */
  const Coterie_Option* options;
  size_t num_options;
  /* Optional. Without it, ranks meet in the folder that the option
   * `store_directory` names. Without that too, they meet inside this client,
   * which suits ranks that are threads. */
  const Coterie_Store* store;
  Coterie_LogCallback log; /* Optional: by default logs go to standard error. */
  void* log_user_arg;
  Coterie_Client* client;             /* out */
  Coterie_FailureCallback on_failure; /* Optional, since 1.1. */
  void* on_failure_user_arg;
} Coterie_Client_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_Create_Args, on_failure_user_arg);

/* Cliques and streams made from the client keep working. */
typedef struct Coterie_Client_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
} Coterie_Client_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_Destroy_Args, client);

/* The outputs live as long as the client. */
typedef struct Coterie_Client_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  const char* plugin_version; /* out */
  const char* backend;        /* out: "host", "peer", "nccl" or "cuda" */
  int32_t num_devices;        /* out: GPUs in view; 1 on "host" */
  int64_t timeout_ms;         /* out: the deadline of every wait */
} Coterie_Client_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_GetInfo_Args, timeout_ms);

/* Something that works here, or does not. This struct never grows. */
typedef struct Coterie_Capability {
  const char* name;
  const char* detail; /* What was found, or why it is missing. */
  bool is_available;
} Coterie_Capability;

/* What this machine offers, whichever backend the client has: "backend.NAME"
 * for every backend, "library.cuda", "library.nccl", "simd", and "device.N" for
 * every GPU. Loads CUDA and NCCL to find out. The outputs live as long as the
 * client. */
typedef struct Coterie_Client_GetCapabilities_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  const Coterie_Capability* capabilities; /* out */
  size_t num_capabilities;                /* out */
} Coterie_Client_GetCapabilities_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_GetCapabilities_Args,
                           num_capabilities);

/* Cancels, for good, every clique of the client, those still being created
 * included. */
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

/* Reports on all the job's tasks. From the first report on, a key is stale if
 * it has an incarnation that is not a connected task's. Cliques with a stale
 * key are poisoned with FAILED_PRECONDITION and leave the cache, and new ones
 * are refused. A report whose task ids differ from the one before, in number or
 * order, takes effect and returns FAILED_PRECONDITION. Never waits. */
typedef struct Coterie_Client_UpdateTaskStates_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  const Coterie_TaskState* tasks;
  size_t num_tasks;
} Coterie_Client_UpdateTaskStates_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_UpdateTaskStates_Args, num_tasks);

/* --------------------------------- Streams -------------------------------- */

/* A stream runs calls in order, asynchronously: on a thread of its own on
 * "host", and as a non-blocking CUDA stream elsewhere. Ranks that wait for each
 * other need a stream each. The caller owns it. */
typedef struct Coterie_Stream_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  int32_t device_ordinal;
  Coterie_Stream* stream; /* out */
} Coterie_Stream_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Stream_Create_Args, stream);

/* Does not wait. Work already on the stream still runs. */
typedef struct Coterie_Stream_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Stream* stream;
} Coterie_Stream_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Stream_Destroy_Args, stream);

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
 */
typedef struct Coterie_Stream_Synchronize_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Stream* stream;
  /* Optional: by default the work's own deadlines end the wait. */
  int64_t timeout_ms;
} Coterie_Stream_Synchronize_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Stream_Synchronize_Args, timeout_ms);

/* --------------------------------- Cliques -------------------------------- */

/* Names a clique. All its ranks give equal keys. */
typedef struct Coterie_CliqueKey {
  size_t struct_size;
  Coterie_Extension* extension_start;
  /* The number of ranks: at most 64 on "host", 16 on "peer", and else 1048576.
   */
  size_t num_devices;
  /* The framework's global device ids, distinct; position is rank.
   * Optional: by default 0, 1, 2... */
  const int64_t* devices;
  /* Tells apart cliques of the same devices. */
  int64_t communication_id;
  /* Optional: the incarnation ids of the owning processes, in any order. */
  const uint64_t* incarnations;
  size_t num_incarnations;
} Coterie_CliqueKey;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_CliqueKey, num_incarnations);

/* Forms a clique. Collective: every rank must be a local rank of exactly one
 * call, and the calls wait for each other until the deadline. Either all of
 * them succeed or all fail, naming the ranks at fault. A key may be used again
 * once its calls have returned. The caller owns the clique. */
typedef struct Coterie_Clique_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  const Coterie_CliqueKey* key;
  /* The ranks that this call speaks for. Optional: by default all of them. */
  const int32_t* local_ranks;
  size_t num_local_ranks;
  /* The GPU of each local rank. Optional: by default the rank modulo the number
   * of devices. */
  const int32_t* device_ordinals;
  Coterie_Clique* clique; /* out */
} Coterie_Clique_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Create_Args, clique);

/* Communicators of the clique keep working, and work in flight still runs.
 * Never waits for another rank. Once all that is gone too, this call's ranks
 * have left, and a call that needs them fails with UNAVAILABLE. Where ranks of
 * this process share a GPU, destroying an idle clique's last handle gives NCCL
 * up to 3 s to clean up. */
typedef struct Coterie_Clique_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
} Coterie_Clique_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Destroy_Args, clique);

/* The outputs live as long as this handle. */
typedef struct Coterie_Clique_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  const Coterie_CliqueKey* key; /* out: with its defaults filled in */
  const int32_t* local_ranks;   /* out: ascending */
  size_t num_local_ranks;       /* out */
  /* out: the backends that were tried for this clique, by name, with the reason
   * for any that all ranks agreed to do without. */
  const Coterie_Capability* paths;
  size_t num_paths; /* out */
  const char* id;   /* out: the same on every rank, and new for each clique */
  const char* parent_id; /* out: that of the clique it came from, or "" */
  /* out: the ncclUniqueId, or null without NCCL or after a split. */
  const void* platform_id;
  size_t platform_id_size; /* out */
  /* out: whether every rank's device can reach every other's memory. */
  bool has_peer_access;
  /* out: "cpu", "one_gpu" or "separate_gpus", as in docs/tuning.md. */
  const char* topology;
  const char* debug_string; /* out: with the lock's state at this moment */
} Coterie_Clique_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_GetInfo_Args, debug_string);

/* Gives a new handle, which the caller owns, to a local rank's communicator. */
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

/* Returns the failure that poisoned the clique, or null. Never waits. */
typedef struct Coterie_Clique_CheckHealth_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
} Coterie_Clique_CheckHealth_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_CheckHealth_Args, clique);

/* Poisons the clique with CANCELLED, which ends its waits on every rank.
 * Never waits. */
typedef struct Coterie_Clique_Cancel_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
} Coterie_Clique_Cancel_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Cancel_Args, clique);

/* Whether the clique is poisoned, for whatever cause. Never waits. */
typedef struct Coterie_Clique_IsCancelled_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  bool is_cancelled; /* out */
} Coterie_Clique_IsCancelled_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_IsCancelled_Args, is_cancelled);

/* Like Clique_Cancel, with ABORTED, and then gives the local ranks' work 50 ms
 * to end. It never waits for another rank, and may be repeated. */
typedef struct Coterie_Clique_Abort_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  /* out: whether that work has ended, and no graph can start more. */
  bool is_idle;
  /* out: the size of the local ranks' symmetric memory, if a rank may still
   * touch it. An Allocation is held back until none can. Other memory must not
   * be reused before every rank has been poisoned and is idle. */
  size_t num_bytes_held_back;
} Coterie_Clique_Abort_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Abort_Args, num_bytes_held_back);

/* Forms a clique of the ranks that are left, in their order. Collective: each
 * holder of `clique` that is alive calls it once, for all its local ranks. It
 * poisons `clique`, and does not wait for ranks that are known to be dead or to
 * have left. It waits for the others until the deadline, and goes on without
 * those that do not come; they get ABORTED. All that succeed have the same key,
 * even if more ranks die meanwhile. The caller owns both cliques. */
typedef struct Coterie_Clique_Regroup_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  /* Optional: ranks to do without, such as an error's ranks at fault. */
  const int32_t* excluded_ranks;
  size_t num_excluded_ranks;
  /* Optional: this process's. The new key has those that the survivors give. */
  const uint64_t* incarnation;
  Coterie_Clique* new_clique; /* out */
} Coterie_Clique_Regroup_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Regroup_Args, new_clique);

/* The last 256 calls of each of the clique's ranks on this machine, and its
 * failure. The caller owns the blob. Never waits. */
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

/* Forms cliques of some of a clique's devices. Collective: each holder of
 * `clique` calls it once, with the same keys, while none of its local ranks is
 * in another call. It succeeds on all or fails on all. A child lives, and
 * fails, apart from its parent. */
typedef struct Coterie_Clique_Split_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  /* Each of the parent's devices is in at most one. */
  const Coterie_CliqueKey* const* keys;
  size_t num_keys;
  /* Room for `num_keys`. Each gets a clique, which the caller owns, or null if
   * its key has none of the local devices. */
  Coterie_Clique** children;
} Coterie_Clique_Split_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_Split_Args, children);

typedef struct Coterie_CliqueRequest {
  size_t struct_size;
  Coterie_Extension* extension_start;
  const Coterie_CliqueKey* key; /* It has the caller's device. */
  /* Optional: the keys of all the operation's groups, this one included. It
   * promises that each of their devices asks for its own in this run. If they
   * cover exactly a clique that all of those devices ask for too, they are
   * split from that clique. */
  const Coterie_CliqueKey* const* groups;
  size_t num_groups;
} Coterie_CliqueRequest;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_CliqueRequest, num_groups);

/* Gives one device the cliques of a run, and a share in their exclusive locks.
 * One thread for each local device calls it, and they wait for each other.
 * Cliques come from the client's cache, which drops poisoned ones. Those that
 * are missing are formed, collectively, so processes begin their runs in one
 * order. Locks are taken larger clique first, then by key. The local threads
 * succeed or fail together, unless one is refused for its own arguments. */
typedef struct Coterie_Client_AcquireCliques_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Client* client;
  int64_t run_id; /* Tells apart this client's runs that overlap. */
  int64_t device; /* The caller's global device id. */
  /* Optional: this client's devices in the run. By default `device`. */
  const int64_t* local_devices;
  size_t num_local_devices;
  const Coterie_CliqueRequest* const* requests;
  size_t num_requests;
  int32_t device_ordinal;
  /* Returns UNAVAILABLE, holding nothing, if another run has a lock. */
  bool try_lock;
  /* Room for `num_requests`. Each gets a handle, which the caller owns. */
  Coterie_Clique** cliques;
  Coterie_CliqueLock* lock; /* out: the caller owns it */
} Coterie_Client_AcquireCliques_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Client_AcquireCliques_Args, lock);

/* A run's locks are released when the last of its shares is destroyed. */
typedef struct Coterie_CliqueLock_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_CliqueLock* lock;
} Coterie_CliqueLock_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_CliqueLock_Destroy_Args, lock);

/* ------------------------------ Communicators ----------------------------- */

typedef struct Coterie_Communicator_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
} Coterie_Communicator_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Destroy_Args, communicator);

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
 * - A communicator takes one call at a time: a call that meets another thread's
 *   is refused with FAILED_PRECONDITION. Its calls run in the order made, even
 *   on different streams. A graph's replay takes its place in that order when
 *   the graph is launched, as in NCCL.
 * - A call refused for its own arguments returns INVALID_ARGUMENT, changes
 *   nothing and can be retried.
 * - A call that fails once accepted poisons the clique, and later calls fail at
 *   once with the same cause. Ranks that disagree about a call get
 *   FAILED_PRECONDITION, showing each side. A rank that never arrives causes
 *   DEADLINE_EXCEEDED, and one that dies UNAVAILABLE.
 * - On a GPU, and on a stream of "host", each element of a failed call's output
 *   is either right or *poison*, with all its bits set, before later work on
 * the stream can read it. That holds for every replay too. See also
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
  COTERIE_TYPE_C128 = 17
};

/* docs/numbers.md defines each result to the bit. Complex types have no min or
 * max, and bool has no average. */
typedef int32_t Coterie_Reduction;
enum {
  COTERIE_REDUCTION_SUM = 0,
  COTERIE_REDUCTION_PRODUCT = 1,
  COTERIE_REDUCTION_MIN = 2,
  COTERIE_REDUCTION_MAX = 3,
  COTERIE_REDUCTION_AVERAGE = 4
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

/* Collective. Both buffers hold `count` elements. In place: send == recv. */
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
 * used. In place: send == recv. */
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
 * `recv` one. In place: recv is this rank's block of send. */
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

/* Collective. `send` holds a block of `count` elements, and `recv` one for each
 * rank. In place: send is this rank's block of recv. */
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
 */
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
 * used. In place: send == recv. */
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

/* Collective. No rank's stream gets past it before every rank's has reached
 * it. To wait on the host, wait for its event. */
typedef struct Coterie_Communicator_Barrier_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_Launch launch;
} Coterie_Communicator_Barrier_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_Barrier_Args, launch);

/* The next three take uneven counts. Each of their lists has `num_blocks`
 * entries, one for each rank, and its buffers may lie anywhere. */

/* Collective. recv[r] gets the counts[r] elements of rank r's `send`. All ranks
 * give the same `counts`. In place: send is this rank's buffer of recv. */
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
 * rank's buffer of send. */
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
 * call fail with FAILED_PRECONDITION. Never in place. */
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
 * place (send == recv) only with no source, or with this rank as the source. */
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

/* Pairs with the peer's next Recv from this rank, and may not end before that
 * starts: ranks that send to each other do so in a group. A send to this rank
 * itself needs its Recv in the same group. */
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

/* Opens a group: until it ends, calls are checked and recorded but not run.
 * Groups nest. A group's calls name the same stream, and EndGroup refuses a
 * group in which one call reads another's output. All ranks group their
 * collectives alike. Those run first, perhaps side by side, and then the
 * group's sends, receives and permutes run together. A group is the rank's: it
 * takes the calls of all its handles and threads. */
typedef struct Coterie_Communicator_BeginGroup_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
} Coterie_Communicator_BeginGroup_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Communicator_BeginGroup_Args, communicator);

/* Closes the innermost group, even when it returns an error. Closing the
 * outermost runs the calls, or drops them if it returns INVALID_ARGUMENT. */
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

/* ---------------------------- Symmetric memory ---------------------------- */

/* The next four sections are for frameworks that write their own kernels;
 * docs/kernels.md teaches them. Rules for their collective calls:
 *
 * - Every rank makes them in the same order, each on its own thread, and
 *   outside groups. They wait for the other ranks on the host, until the
 *   deadline.
 * - They succeed on all ranks or fail on all, naming the ranks at fault. That
 *   includes one rank's bad range, requirement or list. Such a failure leaves
 *   the clique healthy; a missing rank, or ranks in different calls, poison it.
 *
 * What they give belongs to the caller, and keeps its clique alive. Destroying
 * it involves no other rank and spares collectives in flight, but the caller's
 * own kernels that use it must have ended. NCCL's kernel arguments are valid
 * only until the clique is poisoned. */

/* Memory that other processes and GPUs can map, with unspecified contents,
 * aligned to at least 4096 bytes. The caller owns it. */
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

/* Frees the memory once no registration uses it. Never waits for the device. */
typedef struct Coterie_Allocation_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Allocation* allocation;
} Coterie_Allocation_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Allocation_Destroy_Args, allocation);

/* What stands behind a multimem. */
typedef int32_t Coterie_MultimemKind;
enum {
  COTERIE_MULTIMEM_KIND_HARDWARE = 1, /* A CUDA multicast object. */
  COTERIE_MULTIMEM_KIND_SOFTWARE = 2 /* A loop over the ranks, in the kernel. */
};

/* Whose layout a kernel argument has. */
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

/* Collective. Registers a range that the caller keeps, of one size on all ranks
 * and under 2^40 bytes, so that every rank can address all of them. A range may
 * join several communicators.
 *
 * Ranks that are threads may register any range. Between processes it must lie
 * in an Allocation or come with a descriptor; on a GPU it may also be
 * cudaMalloc's, or exportable virtual memory. NCCL takes only virtual memory,
 * at a multiple of 4096 bytes in its allocation.
 *
 * From then on this communicator's collectives may skip staging for buffers in
 * the range. All ranks must use it alike: the same registration at the same
 * offset. A buffer that lies in several counts as being in the oldest. */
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

/* On "nccl", making symmetric memory or a device communicator fails with
 * FAILED_PRECONDITION unless the ranks have destroyed the same earlier ones. */
typedef struct Coterie_SymmetricMemory_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_SymmetricMemory* symmetric_memory;
} Coterie_SymmetricMemory_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_SymmetricMemory_Destroy_Args,
                           symmetric_memory);

/* The outputs live as long as the handle. */
typedef struct Coterie_SymmetricMemory_GetInfo_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_SymmetricMemory* symmetric_memory;
  size_t size; /* out */
  /* out: each rank's range, at an address that this rank can use. Across
   * machines all but its own are null. */
  void* const* peer_addresses;
  size_t num_ranks;       /* out */
  void* multimem_address; /* out: null without hardware multicast */
  /* out: a Coterie_KernelWindow, or an ncclWindow_t. */
  Coterie_KernelArgument kernel_argument;
  const char* debug_string; /* out: with the reason, if there is no multicast */
} Coterie_SymmetricMemory_GetInfo_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_SymmetricMemory_GetInfo_Args, debug_string);

/* --------------------------- Device communicators ------------------------- */

/* The same on all ranks. */
typedef struct Coterie_DeviceRequirements {
  size_t struct_size;
  Coterie_Extension* extension_start;
  int32_t lsa_barrier_count; /* 0 to 65536. */
  /* Optional, for NCCL's device API: the NCCL_VERSION_CODE of the headers that
   * the kernel was built with. By default, that of the NCCL in use. */
  int32_t nccl_version;
} Coterie_DeviceRequirements;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_DeviceRequirements, nccl_version);

/* Collective. Makes what a kernel needs to synchronize with its peers. Returns
 * UNIMPLEMENTED, with the reason, where that is not supported. */
typedef struct Coterie_DeviceCommunicator_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  const Coterie_DeviceRequirements* requirements;
  Coterie_DeviceCommunicator* device_communicator; /* out */
} Coterie_DeviceCommunicator_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_DeviceCommunicator_Create_Args,
                           device_communicator);

typedef struct Coterie_DeviceCommunicator_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_DeviceCommunicator* device_communicator;
} Coterie_DeviceCommunicator_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_DeviceCommunicator_Destroy_Args,
                           device_communicator);

/* The outputs live as long as the handle. */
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

/* Keeps one of this clique's device communicators in its cache, under its rank
 * and requirements. The caller still owns the handle. A second one for the same
 * pair is refused. The clique destroys them in ascending order of that pair,
 * before its communicators. */
typedef struct Coterie_Clique_AddDeviceCommunicator_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Clique* clique;
  Coterie_DeviceCommunicator* device_communicator;
} Coterie_Clique_AddDeviceCommunicator_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Clique_AddDeviceCommunicator_Args,
                           device_communicator);

/* Gives a new handle, which the caller owns, or returns NOT_FOUND. */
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

/* Which kinds of multimem a caller takes. */
typedef int32_t Coterie_MultimemNeed;
enum {
  /* Without multicast, FAILED_PRECONDITION with the reason. */
  COTERIE_MULTIMEM_NEED_HARDWARE = 0,
  /* Without multicast, all ranks fall back to software together. */
  COTERIE_MULTIMEM_NEED_ANY = 1,
  /* Takes none of the switch's few multicast slots, and adds in rank order. */
  COTERIE_MULTIMEM_NEED_SOFTWARE = 2
};

/* Collective, on one machine. Makes one multimem of the ranks' ranges, which
 * start on a multiple of 16 and obey the rules of SymmetricMemory_Create with
 * no descriptor. Collectives take no notice of it. */
typedef struct Coterie_Multimem_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  Coterie_Buffer range;
  Coterie_MultimemNeed need;
  Coterie_Multimem* multimem; /* out */
} Coterie_Multimem_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Multimem_Create_Args, multimem);

typedef struct Coterie_Multimem_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Multimem* multimem;
} Coterie_Multimem_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Multimem_Destroy_Args, multimem);

/* The outputs live as long as the handle. */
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

/* A registry makes the multimems that one device's run asks for, and keeps them
 * for later runs. It knows each by its communicator, and so its clique, and by
 * its address and size. It notices when that memory has been freed. The caller
 * owns it. */
typedef struct Coterie_MultimemRegistry_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_MultimemNeed need;
  Coterie_MultimemRegistry* registry; /* out */
} Coterie_MultimemRegistry_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_MultimemRegistry_Create_Args, registry);

/* Handles that it gave out stay valid. */
typedef struct Coterie_MultimemRegistry_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_MultimemRegistry* registry;
} Coterie_MultimemRegistry_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_MultimemRegistry_Destroy_Args, registry);

/* Asks the next Build for a multimem. Asking again changes nothing. */
typedef struct Coterie_MultimemRegistry_Request_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_MultimemRegistry* registry;
  Coterie_Communicator* communicator;
  Coterie_Buffer range;
} Coterie_MultimemRegistry_Request_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_MultimemRegistry_Request_Args, range);

/* Collective in each clique that has requests, in the order first asked. A
 * multimem that all ranks have kept is used again. Ranks whose requests differ
 * in number or size get FAILED_PRECONDITION, showing each side; one with no
 * request at all stays away, and is named at the deadline. Stops at the
 * first error, and forgets the requests either way. */
typedef struct Coterie_MultimemRegistry_Build_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_MultimemRegistry* registry;
} Coterie_MultimemRegistry_Build_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_MultimemRegistry_Build_Args, registry);

/* Gives a new handle, which the caller owns, or returns NOT_FOUND unless
 * exactly this request has been built. */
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
 * number, at most 4096. Their sizes may differ, and an empty one's address is
 * null. Each lies in symmetric memory of this communicator, or could be
 * registered as such. */
typedef struct Coterie_KernelMetadata_Create_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Communicator* communicator;
  const Coterie_Buffer* parameters;
  size_t num_parameters;
  /* Optional: gives the block its multimem address. */
  Coterie_Multimem* multimem;
  Coterie_KernelMetadata* metadata; /* out */
} Coterie_KernelMetadata_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_KernelMetadata_Create_Args, metadata);

typedef struct Coterie_KernelMetadata_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_KernelMetadata* metadata;
} Coterie_KernelMetadata_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_KernelMetadata_Destroy_Args, metadata);

/* The outputs live as long as the handle. */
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

/* Builds the block, a Coterie_KernelMetadataHeader and its table, and copies it
 * to `block`, which is aligned to 8 and has exactly `block_size` bytes. The
 * copy comes after the stream's earlier work, and the call waits for it. It
 * gives no event, and cannot be captured. */
typedef struct Coterie_KernelMetadata_CopyToDevice_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_KernelMetadata* metadata;
  Coterie_Buffer block;
  Coterie_Launch launch;
} Coterie_KernelMetadata_CopyToDevice_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_KernelMetadata_CopyToDevice_Args, launch);

/* The part of `block` that holds one parameter's address on each rank. */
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

/* A program is a sequence of thunks over numbered allocations, the same for all
 * its devices. docs/programs.md teaches it. program.proto defines the fields
 * that the calls below fill in, and program_limits.h bounds them. */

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

/* Whether a collective on operands of these shapes can be a thunk. If not,
 * returns ABORTED, and says what to change. */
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
 * that it refuses changes nothing. */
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

typedef struct Coterie_ProgramBuilder_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ProgramBuilder* builder;
} Coterie_ProgramBuilder_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_Destroy_Args, builder);

/* Adds a grouping, which divides the devices into groups, for any number of
 * thunks to use. The mode follows from the channel id and the flag, as in XLA,
 * whose all-gather, all-reduce and reduce-scatter always have the flag. */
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
  bool is_asynchronous; /* Makes it a start, which needs a done. */
  bool use_symmetric_buffer;
  bool p2p_memcpy_enabled;
  uint64_t async_id; /* out: for the done */
} Coterie_ProgramBuilder_AddCollective_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_AddCollective_Args, async_id);

/* Makes later thunks wait for a start. The host does not wait. */
typedef struct Coterie_ProgramBuilder_AddDone_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ProgramBuilder* builder;
  Coterie_ThunkInfo thunk;
  uint64_t async_id;
} Coterie_ProgramBuilder_AddDone_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_ProgramBuilder_AddDone_Args, async_id);

/* Fills `result`, of exactly 24 + 8 * parameters * ranks bytes, with kernel
 * metadata. Its multimem address is that of the whole allocation of the first
 * parameter in COTERIE_MEMORY_COLLECTIVE, or null. */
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

/* Runs the executor's callback of this name, on the buffers that it uses. */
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
 * caller owns. The builder can go on. */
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
 * program, which never changes. */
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

/* Its executors keep working. */
typedef struct Coterie_Program_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Program* program;
} Coterie_Program_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Program_Destroy_Args, program);

/* Gives a coterie.proto.Program. The caller owns the blob. */
typedef struct Coterie_Program_Save_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Program* program;
  Coterie_Blob* blob; /* out */
  const void* data;   /* out: lives as long as the blob */
  size_t size;        /* out */
} Coterie_Program_Save_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Program_Save_Args, size);

/* The outputs live as long as the program. */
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
 * owns. */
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

/* The outputs live as long as the blob, which the caller owns. */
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

/* What a call thunk gives its callback. Nothing here outlives that call. */
typedef struct Coterie_Callback_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  void* user_arg;
  Coterie_ThunkInfo thunk;
  int64_t device;
  const Coterie_Buffer* buffers; /* One for each use. */
  size_t num_buffers;
  void* cuda_stream; /* The run's. */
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
 * which keeps what one run can pass to the next. The callbacks and
 * `side_cuda_stream` must stay usable until it is destroyed and its work has
 * ended. */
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
  /* Optional: that of each device's process, in the order of the assignment. */
  const uint64_t* incarnations;
  /* Optional, at most one: where asynchronous collectives run. By default the
   * executor makes a stream, if the program needs one. */
  Coterie_Stream* side_stream;
  void* side_cuda_stream;
  Coterie_Executor* executor; /* out */
} Coterie_Executor_Create_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Executor_Create_Args, executor);

/* Work in flight still runs, and graphs stay valid. */
typedef struct Coterie_Executor_Destroy_Args {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_Executor* executor;
} Coterie_Executor_Destroy_Args;
COTERIE_DEFINE_STRUCT_SIZE(Coterie_Executor_Destroy_Args, executor);

/* Collective among the program's devices, each on its own thread. Acquires the
 * cliques, builds multimem, initializes the thunks and executes them. When it
 * returns, the work is on the stream, which may be capturing a graph, and the
 * locks are released. An executor takes one call at a time.
 *
 * A failure names its thunk, if it has one, and the devices at fault. Once the
 * cliques are acquired, it poisons them all. The next run gets new cliques.
 *
 * A buffer may be freed once every device's run has ended. CUDA forbids that
 * for cudaMalloc's memory while another process maps it: behind symmetric
 * memory, metadata or peer copies. Keep such a buffer until a run has been
 * given another, or the executors are destroyed. */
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
  X(Executor_Run)

typedef struct Coterie_Api {
  size_t struct_size;
  Coterie_Extension* extension_start;
  Coterie_ApiVersion version;
#define COTERIE_DECLARE_ENTRY(name) \
  Coterie_Error* (*name)(Coterie_##name##_Args * args);
  COTERIE_FOR_EACH_FUNCTION(COTERIE_DECLARE_ENTRY)
#undef COTERIE_DECLARE_ENTRY
} Coterie_Api;

/* The plugin's only export. The table lives as long as the process. */
const Coterie_Api* GetCoterieApi(void);

#ifdef __cplusplus
}
#endif

#endif /* COTERIE_COTERIE_H_ */
