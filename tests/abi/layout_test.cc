// What programs compiled against an earlier header rely on. Within a major
// version, lines are only added here, and a struct's size only grows.
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <string>

#include "clients/common/api.h"
#include "coterie/coterie.h"
#include "coterie/kernel_abi.h"
#include "coterie/loader.h"

namespace coterie::test {
namespace {

#define FROZEN_FUNCTION(name, offset, args_size)          \
  static_assert(offsetof(Coterie_Api, name) == (offset)); \
  static_assert(Coterie_##name##_Args_STRUCT_SIZE == (args_size))

FROZEN_FUNCTION(Error_Create, 40, 40);
FROZEN_FUNCTION(Error_Destroy, 48, 24);
FROZEN_FUNCTION(Error_GetInfo, 56, 56);
FROZEN_FUNCTION(Blob_Destroy, 64, 24);
FROZEN_FUNCTION(Event_Destroy, 72, 24);
FROZEN_FUNCTION(Event_IsReady, 80, 25);
FROZEN_FUNCTION(Event_Await, 88, 32);
FROZEN_FUNCTION(Event_OnReady, 96, 40);
FROZEN_FUNCTION(Client_Create, 104, 64);
FROZEN_FUNCTION(Client_Destroy, 112, 24);
FROZEN_FUNCTION(Client_GetInfo, 120, 56);
FROZEN_FUNCTION(Client_GetCapabilities, 128, 40);
FROZEN_FUNCTION(Client_Cancel, 136, 24);
FROZEN_FUNCTION(Client_UpdateTaskStates, 144, 40);
FROZEN_FUNCTION(Stream_Create, 152, 40);
FROZEN_FUNCTION(Stream_Destroy, 160, 24);
FROZEN_FUNCTION(Stream_GetInfo, 168, 40);
FROZEN_FUNCTION(Stream_Synchronize, 176, 32);
FROZEN_FUNCTION(Clique_Create, 184, 64);
FROZEN_FUNCTION(Clique_Destroy, 192, 24);
FROZEN_FUNCTION(Clique_GetInfo, 200, 112);
FROZEN_FUNCTION(Clique_GetCommunicator, 208, 40);
FROZEN_FUNCTION(Clique_CheckHealth, 216, 24);
FROZEN_FUNCTION(Clique_Cancel, 224, 24);
FROZEN_FUNCTION(Clique_IsCancelled, 232, 25);
FROZEN_FUNCTION(Clique_Abort, 240, 40);
FROZEN_FUNCTION(Clique_Regroup, 248, 56);
FROZEN_FUNCTION(Clique_GetFlightRecord, 256, 48);
FROZEN_FUNCTION(Clique_Split, 264, 48);
FROZEN_FUNCTION(Client_AcquireCliques, 272, 96);
FROZEN_FUNCTION(CliqueLock_Destroy, 280, 24);
FROZEN_FUNCTION(Communicator_Destroy, 288, 24);
FROZEN_FUNCTION(Communicator_GetInfo, 296, 57);
FROZEN_FUNCTION(Communicator_AllReduce, 304, 96);
FROZEN_FUNCTION(Communicator_Broadcast, 312, 96);
FROZEN_FUNCTION(Communicator_ReduceScatter, 320, 96);
FROZEN_FUNCTION(Communicator_AllGather, 328, 96);
FROZEN_FUNCTION(Communicator_AllToAll, 336, 96);
FROZEN_FUNCTION(Communicator_Permute, 344, 120);
FROZEN_FUNCTION(Communicator_Send, 352, 80);
FROZEN_FUNCTION(Communicator_Recv, 360, 80);
FROZEN_FUNCTION(Communicator_BeginGroup, 368, 24);
FROZEN_FUNCTION(Communicator_EndGroup, 376, 40);
FROZEN_FUNCTION(Allocation_Create, 384, 56);
FROZEN_FUNCTION(Allocation_Destroy, 392, 24);
FROZEN_FUNCTION(SymmetricMemory_Create, 400, 64);
FROZEN_FUNCTION(SymmetricMemory_Destroy, 408, 24);
FROZEN_FUNCTION(SymmetricMemory_GetInfo, 416, 88);
FROZEN_FUNCTION(DeviceCommunicator_Create, 424, 40);
FROZEN_FUNCTION(DeviceCommunicator_Destroy, 432, 24);
FROZEN_FUNCTION(DeviceCommunicator_GetInfo, 440, 64);
FROZEN_FUNCTION(Clique_AddDeviceCommunicator, 448, 32);
FROZEN_FUNCTION(Clique_FindDeviceCommunicator, 456, 48);
FROZEN_FUNCTION(Multimem_Create, 464, 56);
FROZEN_FUNCTION(Multimem_Destroy, 472, 24);
FROZEN_FUNCTION(Multimem_GetInfo, 480, 80);
FROZEN_FUNCTION(MultimemRegistry_Create, 488, 32);
FROZEN_FUNCTION(MultimemRegistry_Destroy, 496, 24);
FROZEN_FUNCTION(MultimemRegistry_Request, 504, 48);
FROZEN_FUNCTION(MultimemRegistry_Build, 512, 24);
FROZEN_FUNCTION(MultimemRegistry_Get, 520, 56);
FROZEN_FUNCTION(KernelMetadata_Create, 528, 56);
FROZEN_FUNCTION(KernelMetadata_Destroy, 536, 24);
FROZEN_FUNCTION(KernelMetadata_GetInfo, 544, 56);
FROZEN_FUNCTION(KernelMetadata_CopyToDevice, 552, 64);
FROZEN_FUNCTION(KernelMetadata_GetParameter, 560, 64);
FROZEN_FUNCTION(Collective_CheckImplementable, 568, 48);
FROZEN_FUNCTION(ProgramBuilder_Create, 576, 56);
FROZEN_FUNCTION(ProgramBuilder_Destroy, 584, 24);
FROZEN_FUNCTION(ProgramBuilder_AddGroups, 592, 72);
FROZEN_FUNCTION(ProgramBuilder_AddCollective, 600, 112);
FROZEN_FUNCTION(ProgramBuilder_AddDone, 608, 48);
FROZEN_FUNCTION(ProgramBuilder_AddMetadata, 616, 88);
FROZEN_FUNCTION(ProgramBuilder_AddCall, 624, 64);
FROZEN_FUNCTION(ProgramBuilder_Build, 632, 32);
FROZEN_FUNCTION(Program_Load, 640, 56);
FROZEN_FUNCTION(Program_Destroy, 648, 24);
FROZEN_FUNCTION(Program_Save, 656, 48);
FROZEN_FUNCTION(Program_GetInfo, 664, 72);
FROZEN_FUNCTION(Program_GetThunk, 672, 80);
FROZEN_FUNCTION(Program_GetDeviceGroups, 680, 65);
FROZEN_FUNCTION(Executor_Create, 688, 120);
FROZEN_FUNCTION(Executor_Destroy, 696, 24);
FROZEN_FUNCTION(Executor_Run, 704, 88);

static_assert(offsetof(Coterie_Api, version) == 16);
static_assert(Coterie_ApiVersion_STRUCT_SIZE == 24);
static_assert(Coterie_CliqueKey_STRUCT_SIZE == 56);
static_assert(Coterie_CliqueRequest_STRUCT_SIZE == 40);
static_assert(Coterie_DeviceRequirements_STRUCT_SIZE == 24);
static_assert(Coterie_Store_STRUCT_SIZE == 48);
static_assert(Coterie_Store_Get_Args_STRUCT_SIZE == 64);
static_assert(Coterie_Store_Put_Args_STRUCT_SIZE == 48);
static_assert(Coterie_Callback_Args_STRUCT_SIZE == 72);

// These are embedded or come in arrays, so they can never grow.
static_assert(sizeof(Coterie_Extension) == 24);
static_assert(sizeof(Coterie_Option) == 16);
static_assert(sizeof(Coterie_Capability) == 24);
static_assert(sizeof(Coterie_TaskState) == 40);
static_assert(sizeof(Coterie_Buffer) == 16);
static_assert(sizeof(Coterie_ConstBuffer) == 16);
static_assert(sizeof(Coterie_Launch) == 24);
static_assert(sizeof(Coterie_KernelArgument) == 24);
static_assert(sizeof(Coterie_KernelMetadataHeader) == 24);
static_assert(sizeof(Coterie_ThunkInfo) == 16);
static_assert(sizeof(Coterie_Slice) == 24);
static_assert(sizeof(Coterie_Operand) == 64);
static_assert(sizeof(Coterie_BufferUse) == 32);
static_assert(sizeof(Coterie_Shape) == 32);
static_assert(sizeof(Coterie_Callback) == 24);

// Users' kernels have these compiled in.
#define FROZEN_FIELD(type, field, offset) \
  static_assert(offsetof(Coterie_Kernel##type, field) == (offset))

FROZEN_FIELD(Window, version, 0);
FROZEN_FIELD(Window, rank, 4);
FROZEN_FIELD(Window, num_ranks, 8);
FROZEN_FIELD(Window, size, 16);
FROZEN_FIELD(Window, multicast, 24);
FROZEN_FIELD(Window, peers, 32);
FROZEN_FIELD(Communicator, version, 0);
FROZEN_FIELD(Communicator, rank, 4);
FROZEN_FIELD(Communicator, num_ranks, 8);
FROZEN_FIELD(Communicator, barrier_count, 12);
FROZEN_FIELD(Communicator, barrier_stride, 16);
FROZEN_FIELD(Communicator, timeout_ns, 24);
FROZEN_FIELD(Communicator, status, 32);
FROZEN_FIELD(Communicator, barriers, 40);
FROZEN_FIELD(Status, must_stop, 0);
FROZEN_FIELD(Status, bad_barrier_index, 4);
FROZEN_FIELD(Status, absent_ranks, 8);
FROZEN_FIELD(Barrier, count, 0);
FROZEN_FIELD(Barrier, has_failed, 8);
FROZEN_FIELD(Barrier, arrivals, 128);
FROZEN_FIELD(MetadataHeader, rank, 0);
FROZEN_FIELD(MetadataHeader, table, 8);
FROZEN_FIELD(MetadataHeader, multicast, 16);
static_assert(sizeof(Coterie_KernelWindow) == 544);
static_assert(sizeof(Coterie_KernelCommunicator) == 552);

TEST(Table, MatchesTheHeader) {
  const Coterie_Api& api = client::Api();
  EXPECT_EQ(api.struct_size, sizeof(Coterie_Api));
  EXPECT_EQ(api.version.struct_size, Coterie_ApiVersion_STRUCT_SIZE);
  EXPECT_EQ(api.version.major_version, COTERIE_API_MAJOR);
  EXPECT_EQ(api.version.minor_version, COTERIE_API_MINOR);
}

TEST(Loader, TellsWhatAnOlderTableLacks) {
  Coterie_Api older = client::Api();
  older.struct_size = offsetof(Coterie_Api, Communicator_EndGroup);
  EXPECT_TRUE(COTERIE_HAS(&older, Communicator_BeginGroup));
  EXPECT_FALSE(COTERIE_HAS(&older, Communicator_EndGroup));
}

std::string WhyNotLoaded(const char* path) {
  std::array<char, 256> message{};
  EXPECT_EQ(Coterie_Load(path, message.data(), message.size()), nullptr);
  return message.data();
}

TEST(Loader, SaysWhyItFailed) {
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "no-such-plugin.so",
                      WhyNotLoaded("./no-such-plugin.so"));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "not a Coterie plugin",
                      WhyNotLoaded("libm.so.6"));
}

}  // namespace
}  // namespace coterie::test
