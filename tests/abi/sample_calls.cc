#include "tests/abi/sample_calls.h"

#include <array>
#include <cstdint>
#include <set>

#include "coterie/coterie.hpp"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

// Visits one function, and gives its arguments back with the outputs filled in.
#define VISIT(name, ...)                                                      \
  caller.Visit(                                                               \
      #name,                                                                  \
      Coterie_##name##_Args{.struct_size = Coterie_##name##_Args_STRUCT_SIZE, \
                            __VA_ARGS__},                                     \
      [](void* args) {                                                        \
        client::ThrowIfError(                                                 \
            client::Api().name(static_cast<Coterie_##name##_Args*>(args)));   \
      })

namespace coterie::test {
namespace {

struct SampleCaller {
  template <typename Args>
  Args Visit(std::string_view name, Args args, void (*call)(void*)) {
    visit(
        {name, {reinterpret_cast<std::byte*>(&args), args.struct_size}, call});
    unvisited.erase(name);
    return args;
  }

  std::function<void(const SampleCall&)> visit;
#define QUOTE(name) #name,
  std::set<std::string_view> unvisited = {COTERIE_FOR_EACH_FUNCTION(QUOTE)};
#undef QUOTE
};

void VisitErrors(SampleCaller& caller) {
  Coterie_Error* error =
      VISIT(Error_Create, .code = COTERIE_CODE_ABORTED, .message = "no").error;
  const auto info = VISIT(Error_GetInfo, .error = error);
  RequireEqual(info.code, COTERIE_CODE_ABORTED);
  RequireEqual(std::string_view(info.message), "no");
  RequireEqual(info.num_ranks_at_fault, 0U);
  VISIT(Error_Destroy, .error = error);
}

void VisitEvents(SampleCaller& caller, Coterie_Event* event) {
  VISIT(Event_Await, .event = event);
  REQUIRE(VISIT(Event_IsReady, .event = event).is_ready);
  int calls = 0;
  const auto count = [](Coterie_Error* /*error*/, void* user_arg) {
    ++*static_cast<int*>(user_arg);
  };
  VISIT(Event_OnReady, .event = event, .callback = count, .user_arg = &calls);
  RequireEqual(calls, 1);
  VISIT(Event_Destroy, .event = event);
}

void VisitStreams(SampleCaller& caller, Coterie_Client* client) {
  Coterie_Stream* stream = VISIT(Stream_Create, .client = client).stream;
  REQUIRE(VISIT(Stream_GetInfo, .stream = stream).cuda_stream == nullptr);
  bool has_run = false;
  const auto note = [](void* user_arg) -> Coterie_Error* {
    *static_cast<bool*>(user_arg) = true;
    return nullptr;
  };
  VISIT(Stream_AddCallback, .stream = stream, .callback = note,
        .user_arg = &has_run);
  VISIT(Stream_Synchronize, .stream = stream);
  REQUIRE(has_run);
  VISIT(Stream_Destroy, .stream = stream);
}

// With one rank, every operation copies its input.
void VisitCollectives(SampleCaller& caller,
                      Coterie_Communicator* communicator) {
  int32_t input = 1;
  int32_t output = 0;
  const Coterie_ConstBuffer send = {&input, sizeof input};
  const Coterie_Buffer recv = {&output, sizeof output};
  const int32_t self = 0;
#define VISIT_COPY(name, ...)                             \
  VISIT(name, .communicator = communicator, __VA_ARGS__); \
  RequireEqual(output, input++)
#define ONE_S32 .count = 1, .element_type = COTERIE_TYPE_S32
  VISIT_COPY(Communicator_AllReduce, .send = send, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_Broadcast, .send = send, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_ReduceScatter, .send = send, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_AllGather, .send = send, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_AllToAll, .send = &send, .recv = &recv,
             .num_blocks = 1, ONE_S32);
  VISIT_COPY(Communicator_Reduce, .send = send, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_Gather, .send = send, .recv = &recv, .num_blocks = 1,
             ONE_S32);
  VISIT_COPY(Communicator_Scatter, .send = &send, .recv = recv, .num_blocks = 1,
             ONE_S32);
  VISIT(Communicator_Barrier, .communicator = communicator);
  const uint64_t one = 1;
#define ONE_BLOCK .num_blocks = 1, .element_type = COTERIE_TYPE_S32
  VISIT_COPY(Communicator_AllGatherV, .send = send, .recv = &recv,
             .counts = &one, ONE_BLOCK);
  VISIT_COPY(Communicator_ReduceScatterV, .send = &send, .recv = recv,
             .counts = &one, ONE_BLOCK);
  VISIT_COPY(Communicator_AllToAllV, .send = &send, .send_counts = &one,
             .recv = &recv, .recv_counts = &one, ONE_BLOCK);
#undef ONE_BLOCK
  VISIT_COPY(Communicator_Permute, .send = send, .recv = recv, ONE_S32,
             .source = &self, .targets = &self, .num_targets = 1);

  Coterie_Event* event = nullptr;
  VISIT(Communicator_BeginGroup, .communicator = communicator);
  VISIT(Communicator_Send, .communicator = communicator, .send = send, ONE_S32);
  VISIT(Communicator_Recv, .communicator = communicator, .recv = recv, ONE_S32);
  VISIT_COPY(Communicator_EndGroup, .event = &event);

  const client::Event sent(VISIT(Communicator_SendTagged,
                                 .communicator = communicator, .send = send,
                                 ONE_S32)
                               .event);
  const client::Event received(VISIT(Communicator_RecvTagged,
                                     .communicator = communicator, .recv = recv,
                                     ONE_S32, .peer = COTERIE_ANY_SOURCE)
                                   .event);
  client::Event_Await({.event = received.get()});
  RequireEqual(output, input);
  RequireEqual(VISIT(Event_GetSource, .event = received.get()).source, self);
#undef ONE_S32
#undef VISIT_COPY
  VisitEvents(caller, event);
}

void VisitNorm(SampleCaller& caller, Coterie_Communicator* communicator) {
  const float weight = 3;
  float row = -4;
  float sum = 0;
  VISIT(Communicator_AllReduceRmsNorm, .communicator = communicator,
        .send = {&row, sizeof row}, .weight = {&weight, sizeof weight},
        .normed = {&row, sizeof row}, .residual_out = {&sum, sizeof sum},
        .num_tokens = 1, .hidden_size = 1, .element_type = COTERIE_TYPE_F32);
  RequireEqual(sum, -4.0F);
  RequireEqual(row, -3.0F);
}

void VisitOneSided(SampleCaller& caller, Coterie_Communicator* communicator,
                   Coterie_SymmetricMemory* memory, const void* data) {
  Coterie_Signals* signals =
      VISIT(Signals_Create, .communicator = communicator, .num_signals = 2)
          .signals;
  RequireEqual(VISIT(Signals_GetInfo, .signals = signals).num_signals, 2);
  const int32_t word = 7;
  VISIT(Communicator_Put, .communicator = communicator,
        .send = {&word, sizeof word}, .count = 1,
        .element_type = COTERIE_TYPE_S32, .symmetric_memory = memory,
        .signals = signals);
  VISIT(Communicator_Signal, .communicator = communicator, .signals = signals);
  VISIT(Communicator_WaitSignal, .communicator = communicator,
        .signals = signals, .num_raises = 1);
  RequireEqual(*static_cast<const int32_t*>(data), word);
  VISIT(Signals_Destroy, .signals = signals);
}

void VisitSymmetricMemory(SampleCaller& caller,
                          Coterie_Communicator* communicator,
                          Coterie_Buffer range) {
  Coterie_SymmetricMemory* memory =
      VISIT(SymmetricMemory_Create, .communicator = communicator,
            .range = range)
          .symmetric_memory;
  RequireEqual(VISIT(SymmetricMemory_GetInfo, .symmetric_memory = memory).size,
               range.size);
  VisitOneSided(caller, communicator, memory, range.data);
  VISIT(SymmetricMemory_Destroy, .symmetric_memory = memory);
}

void VisitDeviceCommunicators(SampleCaller& caller, Coterie_Clique* clique,
                              Coterie_Communicator* communicator) {
  const Coterie_DeviceRequirements requirements = Barriers(1);
  const client::DeviceCommunicator made(VISIT(DeviceCommunicator_Create,
                                              .communicator = communicator,
                                              .requirements = &requirements)
                                            .device_communicator);
  VISIT(Clique_AddDeviceCommunicator, .clique = clique,
        .device_communicator = made.get());
  Coterie_DeviceCommunicator* found =
      VISIT(Clique_FindDeviceCommunicator, .clique = clique,
            .requirements = &requirements)
          .device_communicator;
  RequireEqual(VISIT(DeviceCommunicator_GetInfo, .device_communicator = found)
                   .kernel_argument.abi,
               COTERIE_KERNEL_ABI_COTERIE);
  VISIT(DeviceCommunicator_Destroy, .device_communicator = found);
}

void VisitMultimems(SampleCaller& caller, Coterie_Communicator* communicator,
                    Coterie_Buffer range) {
  constexpr Coterie_MultimemNeed kAny = COTERIE_MULTIMEM_NEED_ANY;
  Coterie_Multimem* multimem =
      VISIT(Multimem_Create, .communicator = communicator, .range = range,
            .need = kAny)
          .multimem;
  RequireEqual(VISIT(Multimem_GetInfo, .multimem = multimem).size, range.size);
  VISIT(Multimem_Destroy, .multimem = multimem);

  Coterie_MultimemRegistry* registry =
      VISIT(MultimemRegistry_Create, .need = kAny).registry;
  VISIT(MultimemRegistry_Request, .registry = registry,
        .communicator = communicator, .range = range);
  VISIT(MultimemRegistry_Build, .registry = registry);
  const client::Multimem built(VISIT(MultimemRegistry_Get, .registry = registry,
                                     .communicator = communicator,
                                     .range = range)
                                   .multimem);
  REQUIRE(built != nullptr);
  VISIT(MultimemRegistry_Destroy, .registry = registry);
}

void VisitMetadata(SampleCaller& caller, Coterie_Communicator* communicator,
                   Coterie_Buffer range) {
  Coterie_KernelMetadata* metadata =
      VISIT(KernelMetadata_Create, .communicator = communicator,
            .parameters = &range, .num_parameters = 1)
          .metadata;
  std::array<void*, 4> fields{};
  const Coterie_Buffer block = {fields.data(), sizeof fields};
  RequireEqual(VISIT(KernelMetadata_GetInfo, .metadata = metadata).block_size,
               block.size);
  VISIT(KernelMetadata_CopyToDevice, .metadata = metadata, .block = block);
  const Coterie_Buffer view =
      VISIT(KernelMetadata_GetParameter, .metadata = metadata, .block = block)
          .view;
  RequireEqual(*static_cast<void**>(view.data), range.data);
  VISIT(KernelMetadata_Destroy, .metadata = metadata);
}

void VisitRuns(SampleCaller& caller, Coterie_Client* client,
               const Coterie_CliqueKey* key) {
  const Coterie_CliqueRequest request = {
      .struct_size = Coterie_CliqueRequest_STRUCT_SIZE, .key = key};
  const Coterie_CliqueRequest* requests[] = {&request};
  Coterie_Clique* acquired = nullptr;
  Coterie_CliqueLock* lock =
      VISIT(Client_AcquireCliques, .client = client, .requests = requests,
            .num_requests = 1, .cliques = &acquired)
          .lock;
  const client::Clique parent(acquired);
  Coterie_Clique* split = nullptr;
  VISIT(Clique_Split, .clique = acquired, .keys = &key, .num_keys = 1,
        .children = &split);
  REQUIRE(client::Clique(split) != nullptr);
  VISIT(CliqueLock_Destroy, .lock = lock);
}

void VisitRecovery(SampleCaller& caller, Coterie_Clique* clique) {
  VISIT(Clique_CheckHealth, .clique = clique);
  VISIT(Clique_Cancel, .clique = clique);
  REQUIRE(VISIT(Clique_IsCancelled, .clique = clique).is_cancelled);
  REQUIRE(VISIT(Clique_Abort, .clique = clique).is_idle);
  const auto record = VISIT(Clique_GetFlightRecord, .clique = clique);
  RequireEqual(std::string_view(record.json).size(), record.json_size);
  VISIT(Blob_Destroy, .blob = record.blob);
  REQUIRE(client::Clique(VISIT(Clique_Regroup, .clique = clique).new_clique) !=
          nullptr);
}

void VisitCliques(SampleCaller& caller, Coterie_Client* client) {
  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = 1};
  Coterie_Clique* clique =
      VISIT(Clique_Create, .client = client, .key = &key).clique;
  RequireEqual(VISIT(Clique_GetInfo, .clique = clique).num_local_ranks, 1U);
  const auto job = VISIT(Clique_CreateForJob, .client = client);
  RequireEqual(job.num_ranks, 1);
  VISIT(Clique_Destroy, .clique = job.clique);
  VISIT(Clique_SetTimeout, .clique = clique, .timeout_ms = 60000);
  VISIT(Clique_GetAlgorithm, .clique = clique, .operation = "all_reduce");
  const auto topology = VISIT(Clique_GetTopologyDescription, .clique = clique);
  REQUIRE(std::string_view(topology.text).ends_with('\n'));
  VISIT(Blob_Destroy, .blob = topology.blob);

  Coterie_Communicator* communicator =
      VISIT(Clique_GetCommunicator, .clique = clique).communicator;
  const auto info = VISIT(Communicator_GetInfo, .communicator = communicator);
  RequireEqual(std::string_view(info.last_algorithm), "");
  const auto route = VISIT(Communicator_GetRoute, .communicator = communicator,
                           .operation = "all_reduce", .size = 64,
                           .element_type = COTERIE_TYPE_F32);
  REQUIRE(!std::string_view(route.reason).empty());
  VISIT(Blob_Destroy, .blob = route.blob);
  VisitCollectives(caller, communicator);
  VisitNorm(caller, communicator);

  REQUIRE(info.supports_device_communicators);
  VisitDeviceCommunicators(caller, clique, communicator);
  const auto allocated = VISIT(Allocation_Create, .client = client, .size = 64);
  const Coterie_Buffer range = {allocated.data, 64};
  VisitSymmetricMemory(caller, communicator, range);
  VisitMultimems(caller, communicator, range);
  VisitMetadata(caller, communicator, range);
  VISIT(Allocation_Destroy, .allocation = allocated.allocation);
  VISIT(Communicator_Destroy, .communicator = communicator);

  VisitRuns(caller, client, &key);
  VisitRecovery(caller, clique);
  VISIT(Clique_Destroy, .clique = clique);
}

Coterie_Program* VisitProgramBuilders(SampleCaller& caller) {
  const Coterie_Shape scalar = {.element_type = COTERIE_TYPE_F32};
  VISIT(Collective_CheckImplementable, .kind = COTERIE_THUNK_ALL_REDUCE,
        .operands = &scalar, .num_operands = 1);
  const uint64_t size = 32;
  Coterie_ProgramBuilder* builder =
      VISIT(ProgramBuilder_Create, .allocation_sizes = &size,
            .num_allocations = 1)
          .builder;
  const int64_t channel = 1;
  const bool no = false;
  RequireEqual(VISIT(ProgramBuilder_AddGrouping, .builder = builder,
                     .channel_id = &channel, .use_global_device_ids = &no)
                   .mode,
               COTERIE_GROUP_CROSS_REPLICA_AND_PARTITION);
  const Coterie_Operand operand = {{.offset = 24, .size = 4},
                                   {.offset = 28, .size = 4},
                                   1,
                                   COTERIE_TYPE_S32};
  const uint64_t async_id =
      VISIT(ProgramBuilder_AddCollective, .builder = builder,
            .kind = COTERIE_THUNK_ALL_GATHER, .operands = &operand,
            .num_operands = 1, .is_asynchronous = true)
          .async_id;
  VISIT(ProgramBuilder_AddMetadata, .builder = builder, .result = {.size = 24});
  VISIT(ProgramBuilder_AddCall, .builder = builder, .name = "idle");
  VISIT(ProgramBuilder_AddDone, .builder = builder, .async_id = async_id);
  Coterie_Program* program =
      VISIT(ProgramBuilder_Build, .builder = builder).program;
  VISIT(ProgramBuilder_Destroy, .builder = builder);
  return program;
}

void VisitPrograms(SampleCaller& caller, Coterie_Client* client) {
  const client::Program built(VisitProgramBuilders(caller));
  const auto saved = VISIT(Program_Save, .program = built.get());
  const client::Blob bytes(saved.blob);
  Coterie_Program* program =
      VISIT(Program_Load, .data = saved.data, .size = saved.size).program;
  RequireEqual(VISIT(Program_GetInfo, .program = program).num_thunks, 4U);
  const client::Blob uses(VISIT(Program_GetThunk, .program = program).blob);
  const client::Blob groups(
      VISIT(Program_GetDeviceGroups, .program = program).blob);

  const Coterie_Callback idle = {
      "idle", [](Coterie_Callback_Args* /*args*/) -> Coterie_Error* {
        return nullptr;
      }};
  Coterie_Executor* executor =
      VISIT(Executor_Create, .client = client, .program = program,
            .callbacks = &idle, .num_callbacks = 1)
          .executor;
  VISIT(Program_Destroy, .program = program);
  alignas(16) std::array<int32_t, 8> words = {0, 0, 0, 0, 0, 0, 42};
  const Coterie_Buffer buffer = {words.data(), sizeof words};
  VISIT(Executor_Run, .executor = executor, .buffers = &buffer,
        .num_buffers = 1);
  RequireEqual(words[7], 42);
  VISIT(Executor_Destroy, .executor = executor);
}

void VisitClients(SampleCaller& caller) {
  const Coterie_Option host = {"backend", "host"};
  Coterie_Client* client =
      VISIT(Client_Create, .options = &host, .num_options = 1).client;
  RequireEqual(VISIT(Client_GetInfo, .client = client).num_devices, 1);
  REQUIRE(VISIT(Client_GetCapabilities, .client = client).num_capabilities > 0);
  VisitStreams(caller, client);
  VisitCliques(caller, client);
  VisitPrograms(caller, client);
  VISIT(Client_UpdateTaskStates, .client = client);
  VISIT(Client_Cancel, .client = client);
  VISIT(Client_Destroy, .client = client);
}

}  // namespace

void CallEveryFunction(const std::function<void(const SampleCall&)>& visit) {
  SampleCaller caller = {visit};
  VisitErrors(caller);
  VisitClients(caller);
  if (!caller.unvisited.empty()) {
    Fail(Cat("no sample call for ", *caller.unvisited.begin()));
  }
}

}  // namespace coterie::test
