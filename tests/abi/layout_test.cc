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
FROZEN_FUNCTION(Event_Destroy, 64, 24);
FROZEN_FUNCTION(Event_IsReady, 72, 25);
FROZEN_FUNCTION(Event_Await, 80, 32);
FROZEN_FUNCTION(Event_OnReady, 88, 40);
FROZEN_FUNCTION(Client_Create, 96, 64);
FROZEN_FUNCTION(Client_Destroy, 104, 24);
FROZEN_FUNCTION(Client_GetInfo, 112, 56);
FROZEN_FUNCTION(Client_GetCapabilities, 120, 40);
FROZEN_FUNCTION(Client_Cancel, 128, 24);
FROZEN_FUNCTION(Stream_Create, 136, 40);
FROZEN_FUNCTION(Stream_Destroy, 144, 24);
FROZEN_FUNCTION(Stream_GetInfo, 152, 40);
FROZEN_FUNCTION(Stream_Synchronize, 160, 32);
FROZEN_FUNCTION(Clique_Create, 168, 64);
FROZEN_FUNCTION(Clique_Destroy, 176, 24);
FROZEN_FUNCTION(Clique_GetInfo, 184, 72);
FROZEN_FUNCTION(Clique_GetCommunicator, 192, 40);
FROZEN_FUNCTION(Clique_CheckHealth, 200, 24);
FROZEN_FUNCTION(Clique_Cancel, 208, 24);
FROZEN_FUNCTION(Communicator_Destroy, 216, 24);
FROZEN_FUNCTION(Communicator_GetInfo, 224, 57);
FROZEN_FUNCTION(Communicator_AllReduce, 232, 96);
FROZEN_FUNCTION(Communicator_Broadcast, 240, 96);
FROZEN_FUNCTION(Communicator_ReduceScatter, 248, 96);
FROZEN_FUNCTION(Communicator_AllGather, 256, 96);
FROZEN_FUNCTION(Communicator_AllToAll, 264, 96);
FROZEN_FUNCTION(Communicator_Permute, 272, 120);
FROZEN_FUNCTION(Communicator_Send, 280, 80);
FROZEN_FUNCTION(Communicator_Recv, 288, 80);
FROZEN_FUNCTION(Communicator_BeginGroup, 296, 24);
FROZEN_FUNCTION(Communicator_EndGroup, 304, 40);
FROZEN_FUNCTION(Allocation_Create, 312, 56);
FROZEN_FUNCTION(Allocation_Destroy, 320, 24);
FROZEN_FUNCTION(SymmetricMemory_Create, 328, 64);
FROZEN_FUNCTION(SymmetricMemory_Destroy, 336, 24);
FROZEN_FUNCTION(SymmetricMemory_GetInfo, 344, 88);
FROZEN_FUNCTION(DeviceCommunicator_Create, 352, 40);
FROZEN_FUNCTION(DeviceCommunicator_Destroy, 360, 24);
FROZEN_FUNCTION(DeviceCommunicator_GetInfo, 368, 64);
FROZEN_FUNCTION(Clique_AddDeviceCommunicator, 376, 32);
FROZEN_FUNCTION(Clique_FindDeviceCommunicator, 384, 48);
FROZEN_FUNCTION(Multimem_Create, 392, 56);
FROZEN_FUNCTION(Multimem_Destroy, 400, 24);
FROZEN_FUNCTION(Multimem_GetInfo, 408, 80);
FROZEN_FUNCTION(MultimemRegistry_Create, 416, 32);
FROZEN_FUNCTION(MultimemRegistry_Destroy, 424, 24);
FROZEN_FUNCTION(MultimemRegistry_Request, 432, 48);
FROZEN_FUNCTION(MultimemRegistry_Build, 440, 24);
FROZEN_FUNCTION(MultimemRegistry_Get, 448, 56);
FROZEN_FUNCTION(KernelMetadata_Create, 456, 56);
FROZEN_FUNCTION(KernelMetadata_Destroy, 464, 24);
FROZEN_FUNCTION(KernelMetadata_GetInfo, 472, 56);
FROZEN_FUNCTION(KernelMetadata_CopyToDevice, 480, 64);
FROZEN_FUNCTION(KernelMetadata_GetParameter, 488, 64);

static_assert(offsetof(Coterie_Api, version) == 16);
static_assert(Coterie_ApiVersion_STRUCT_SIZE == 24);
static_assert(Coterie_CliqueKey_STRUCT_SIZE == 56);
static_assert(Coterie_DeviceRequirements_STRUCT_SIZE == 24);
static_assert(Coterie_Store_STRUCT_SIZE == 48);
static_assert(Coterie_Store_Get_Args_STRUCT_SIZE == 64);
static_assert(Coterie_Store_Put_Args_STRUCT_SIZE == 48);

// These are embedded or come in arrays, so they can never grow.
static_assert(sizeof(Coterie_Extension) == 24);
static_assert(sizeof(Coterie_Option) == 16);
static_assert(sizeof(Coterie_Capability) == 24);
static_assert(sizeof(Coterie_Buffer) == 16);
static_assert(sizeof(Coterie_ConstBuffer) == 16);
static_assert(sizeof(Coterie_Launch) == 24);
static_assert(sizeof(Coterie_KernelArgument) == 24);
static_assert(sizeof(Coterie_KernelMetadataHeader) == 24);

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
