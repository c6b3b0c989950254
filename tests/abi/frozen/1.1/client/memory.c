/* Makes everything that a kernel takes, and runs the one in kernel.cc. */
#include "client.h"
#include "coterie/kernel_abi.h"

static const void* Packed(Coterie_KernelArgument argument, size_t least_size) {
  CHECK(argument.abi == COTERIE_KERNEL_ABI_COTERIE);
  CHECK(argument.version >= COTERIE_KERNEL_ABI_VERSION);
  CHECK(argument.size >= least_size);
  return argument.data;
}

static Coterie_DeviceCommunicator* MakeDeviceCommunicator(const Rank* rank) {
  const Coterie_DeviceRequirements requirements = {START(DeviceRequirements),
                                                   .lsa_barrier_count = 2};
  Coterie_DeviceCommunicator* made =
      CALL(DeviceCommunicator_Create, .communicator = rank->communicator,
           .requirements = &requirements)
          .device_communicator;
  CALL(Clique_AddDeviceCommunicator, .clique = rank->clique,
       .device_communicator = made);
  CALL(DeviceCommunicator_Destroy, .device_communicator = made);
  return CALL(Clique_FindDeviceCommunicator, .clique = rank->clique,
              .rank = rank->index, .requirements = &requirements)
      .device_communicator;
}

static Coterie_Multimem* MakeMultimem(const Rank* rank, Coterie_Buffer range) {
  CALL(Multimem_Destroy,
       .multimem = CALL(Multimem_Create, .communicator = rank->communicator,
                        .range = range, .need = COTERIE_MULTIMEM_NEED_SOFTWARE)
                       .multimem);

  Coterie_MultimemRegistry* registry =
      CALL(MultimemRegistry_Create, .need = COTERIE_MULTIMEM_NEED_ANY).registry;
  CALL(MultimemRegistry_Request, .registry = registry,
       .communicator = rank->communicator, .range = range);
  CALL(MultimemRegistry_Build, .registry = registry);
  Coterie_Multimem* multimem =
      CALL(MultimemRegistry_Get, .registry = registry,
           .communicator = rank->communicator, .range = range)
          .multimem;
  CALL(MultimemRegistry_Destroy, .registry = registry);
  return multimem;
}

static Coterie_KernelMetadata* MakeMetadata(const Rank* rank,
                                            Coterie_Buffer parameter,
                                            Coterie_Buffer block) {
  Coterie_KernelMetadata* metadata =
      CALL(KernelMetadata_Create, .communicator = rank->communicator,
           .parameters = &parameter, .num_parameters = 1)
          .metadata;
  CHECK(CALL(KernelMetadata_GetInfo, .metadata = metadata).block_size ==
        block.size);
  CALL(KernelMetadata_CopyToDevice, .metadata = metadata, .block = block);
  void* const* addresses =
      CALL(KernelMetadata_GetParameter, .metadata = metadata, .block = block)
          .view.data;
  CHECK(addresses[rank->index] == parameter.data);
  return metadata;
}

void UseKernel(const Rank* rank) {
  const Coterie_Allocation_Create_Args allocated =
      CALL(Allocation_Create, .client = rank->client, .size = 4096);
  const Coterie_Buffer range = {allocated.data, 4096};
  int32_t* words = memset(range.data, 0, range.size);
  words[0] = 20 + rank->index;

  Coterie_SymmetricMemory* memory =
      CALL(SymmetricMemory_Create, .communicator = rank->communicator,
           .range = range)
          .symmetric_memory;
  const Coterie_SymmetricMemory_GetInfo_Args window =
      CALL(SymmetricMemory_GetInfo, .symmetric_memory = memory);
  CHECK(window.size == range.size && window.num_ranks == NUM_RANKS);
  Coterie_Multimem* multimem = MakeMultimem(rank, range);
  const Coterie_Multimem_GetInfo_Args fan_out =
      CALL(Multimem_GetInfo, .multimem = multimem);
  CHECK(fan_out.kind == COTERIE_MULTIMEM_KIND_SOFTWARE);
  Coterie_DeviceCommunicator* device = MakeDeviceCommunicator(rank);
  const Coterie_KernelArgument barriers =
      CALL(DeviceCommunicator_GetInfo, .device_communicator = device)
          .kernel_argument;
  void* block[3 + NUM_RANKS];
  Coterie_KernelMetadata* metadata =
      MakeMetadata(rank, range, (Coterie_Buffer){block, sizeof block});

  CHECK(RunKernel(Packed(barriers, sizeof(Coterie_KernelCommunicator)),
                  Packed(window.kernel_argument, sizeof(Coterie_KernelWindow)),
                  Packed(fan_out.kernel_argument, sizeof(Coterie_KernelWindow)),
                  block));
  const int32_t other = 1 - rank->index;
  CHECK(words[4] == 41 && words[8] == 41);
  CHECK(words[12] == 100 + other && words[13] == 200 + other);

  /* On symmetric memory, whose window a flight record notes. */
  CALL(Communicator_AllReduce, .communicator = rank->communicator,
       .send = {words, 4}, .recv = {words + 1, 4}, .count = 1,
       .element_type = COTERIE_TYPE_S32, .reduction = COTERIE_REDUCTION_MIN);
  CHECK(words[1] == 20);

  CALL(KernelMetadata_Destroy, .metadata = metadata);
  CALL(DeviceCommunicator_Destroy, .device_communicator = device);
  CALL(Multimem_Destroy, .multimem = multimem);
  CALL(SymmetricMemory_Destroy, .symmetric_memory = memory);
  CALL(Allocation_Destroy, .allocation = allocated.allocation);
}
