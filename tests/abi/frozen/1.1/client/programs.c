/* Builds, saves and runs a program that uses every field of the format. */
#include "client.h"

/* The allocations. Outputs are in slots of 16 bytes. */
enum { kInput, kOutput, kBlock };
static const uint64_t kSizes[] = {16, 4096, 24 + 8 * NUM_RANKS};

/* The groupings, in the order added. */
enum { kReplicas, kPartitions, kBoth, kFlattened };

/* Rank 0 has the input {2, 10}, and rank 1 has twice that. */
typedef struct Step {
  const char* annotation;
  Coterie_ThunkKind kind;
  int32_t grouping;
  Coterie_Reduction reduction;
  int32_t expected[NUM_RANKS][2];
} Step;

#define KIND(kind) COTERIE_THUNK_##kind
#define BY(reduction) COTERIE_REDUCTION_##reduction
static const Step kSteps[] = {
    {"sum", KIND(ALL_REDUCE), kReplicas, BY(SUM), {{6}, {6}}},
    {"product", KIND(ALL_REDUCE), kBoth, BY(PRODUCT), {{8}, {8}}},
    {"min", KIND(ALL_REDUCE), kFlattened, BY(MIN), {{2}, {2}}},
    {"max", KIND(ALL_REDUCE), kPartitions, BY(MAX), {{2}, {4}}},
    {"mean", KIND(REDUCE_SCATTER), kReplicas, BY(AVERAGE), {{3}, {15}}},
    {"\"gather\" \xc3\xa9", KIND(ALL_GATHER), kReplicas, 0, {{2, 4}, {2, 4}}},
    {"transpose", KIND(ALL_TO_ALL), kReplicas, 0, {{2, 4}, {10, 20}}},
    {"shift", KIND(PERMUTE), kReplicas, 0, {{4}, {0}}},
    {"send", KIND(SEND), kReplicas, 0, {{0}, {0}}},
    {"receive", KIND(RECV), kReplicas, 0, {{4}, {0}}}};

/* The slots after those of the steps. */
enum { kDoubled = LENGTH(kSteps), kFirstOfEachType };
enum { kNumTypes = COTERIE_TYPE_C128 };
enum {
  kRow = kFirstOfEachType + kNumTypes,
  kResidual,
  kWeight,
  kScale,
  kSums,
  kNormed
};

static Coterie_Slice Slot(uint32_t allocation, size_t slot) {
  return (Coterie_Slice){allocation, COTERIE_MEMORY_COLLECTIVE, 16 * slot, 16};
}

static void AddGroupings(Coterie_ProgramBuilder* builder) {
  const uint32_t ids[] = {0, 1};
  const size_t size = NUM_RANKS;
  const int64_t channel = 1;
  const bool no = false;
  const bool yes = true;
#define ADD_GROUPING(...) \
  CALL(ProgramBuilder_AddGrouping, .builder = builder, __VA_ARGS__)
#define LISTED .ids = ids, .group_sizes = &size, .num_groups = 1
  CHECK(ADD_GROUPING(LISTED).mode == COTERIE_GROUP_CROSS_REPLICA);
  CHECK(ADD_GROUPING(.channel_id = &channel).mode ==
        COTERIE_GROUP_CROSS_PARTITION);
  CHECK(
      ADD_GROUPING(.channel_id = &channel, .use_global_device_ids = &no).mode ==
      COTERIE_GROUP_CROSS_REPLICA_AND_PARTITION);
  CHECK(ADD_GROUPING(LISTED, .channel_id = &channel,
                     .use_global_device_ids = &yes)
            .grouping == kFlattened);
}

static void AddStep(Coterie_ProgramBuilder* builder, size_t index) {
  const Step* step = &kSteps[index];
  const Coterie_Operand operand = {Slot(kInput, 0), Slot(kOutput, index), 1,
                                   COTERIE_TYPE_S32};
  const int32_t source = 1;
  const int32_t target = 0;
  const bool gathers = step->kind == KIND(ALL_GATHER);
  const uint64_t async_id =
      CALL(ProgramBuilder_AddCollective, .builder = builder,
           .thunk = {(int64_t)index, step->annotation}, .kind = step->kind,
           .grouping = step->grouping, .operands = &operand, .num_operands = 1,
           .reduction = step->reduction, .sources = &source, .targets = &target,
           .num_pairs = step->kind >= KIND(PERMUTE), .is_asynchronous = gathers,
           .use_symmetric_buffer = index == 0, .p2p_memcpy_enabled = gathers)
          .async_id;
  if (gathers) {
    CALL(ProgramBuilder_AddDone, .builder = builder, .thunk = {100, "done"},
         .async_id = async_id);
  }
}

static void AddBroadcastOfEachType(Coterie_ProgramBuilder* builder) {
  Coterie_Operand operands[kNumTypes];
  for (int i = 0; i < kNumTypes; ++i) {
    operands[i] = (Coterie_Operand){
        Slot(kInput, 0), Slot(kOutput, kFirstOfEachType + i), 1, i + 1};
  }
  CALL(ProgramBuilder_AddCollective, .builder = builder,
       .thunk = {101, "types"}, .kind = KIND(BROADCAST), .operands = operands,
       .num_operands = kNumTypes, .root = 1);
}

static void AddRmsNorm(Coterie_ProgramBuilder* builder) {
  const Coterie_Operand operand = {Slot(kOutput, kRow), Slot(kOutput, kSums), 2,
                                   COTERIE_TYPE_F32};
  const Coterie_Slice residual = Slot(kOutput, kResidual);
  const Coterie_Slice scale = Slot(kOutput, kScale);
  const Coterie_RmsNorm norm = {START(RmsNorm),
                                .weight = Slot(kOutput, kWeight),
                                .normed = Slot(kOutput, kNormed),
                                .residual = &residual,
                                .output_scale = &scale,
                                .hidden_size = 2,
                                .eps = 48,
                                .weight_bias = 1};
  CALL(ProgramBuilder_AddCollective, .builder = builder, .thunk = {104, "norm"},
       .kind = KIND(ALL_REDUCE_RMS_NORM), .operands = &operand,
       .num_operands = 1, .rms_norm = &norm);
}

static Coterie_Program* Build(void) {
  const int64_t dimensions[] = {4, 8};
  const Coterie_Shape shape = {dimensions, NULL, 2, COTERIE_TYPE_BF16,
                               COTERIE_SHAPE_DENSE};
  CHECK(CODE_OF(Collective_CheckImplementable, .kind = KIND(ALL_GATHER),
                .operands = &shape, .num_operands = 1,
                .dimension = 1) == COTERIE_CODE_ABORTED);

  Coterie_ProgramBuilder* builder =
      CALL(ProgramBuilder_Create, .num_replicas = NUM_RANKS,
           .devices = kDevices, .allocation_sizes = kSizes,
           .num_allocations = LENGTH(kSizes))
          .builder;
  AddGroupings(builder);
  for (size_t i = 0; i < LENGTH(kSteps); ++i) AddStep(builder, i);
  AddBroadcastOfEachType(builder);
  AddRmsNorm(builder);
  const Coterie_Slice parameter = Slot(kOutput, 0);
  CALL(ProgramBuilder_AddMetadata, .builder = builder,
       .thunk = {102, "metadata"}, .grouping = kBoth, .parameters = &parameter,
       .num_parameters = 1,
       .result = {.allocation = kBlock, .size = kSizes[kBlock]});
  const Coterie_BufferUse uses[] = {{Slot(kOutput, 0), false},
                                    {Slot(kOutput, kDoubled), true}};
  CALL(ProgramBuilder_AddCall, .builder = builder, .thunk = {103, "call"},
       .name = "double", .uses = uses, .num_uses = LENGTH(uses));
  Coterie_Program* program =
      CALL(ProgramBuilder_Build, .builder = builder).program;
  CALL(ProgramBuilder_Destroy, .builder = builder);
  return program;
}

void SaveProgram(const char* path) {
  Coterie_Program* program = Build();
  const Coterie_Program_Save_Args saved =
      CALL(Program_Save, .program = program);
  FILE* file = fopen(path, "wb");
  CHECK(file != NULL);
  CHECK(fwrite(saved.data, 1, saved.size, file) == saved.size);
  CHECK(fclose(file) == 0);
  CALL(Blob_Destroy, .blob = saved.blob);
  CALL(Program_Destroy, .program = program);
}

static Coterie_Program* Load(const char* path) {
  char bytes[1 << 14];
  FILE* file = fopen(path, "rb");
  CHECK(file != NULL);
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  CHECK(fclose(file) == 0);
  Coterie_Program* program =
      CALL(Program_Load, .data = bytes, .size = size).program;

  /* Nothing was lost on the way in. */
  const Coterie_Program_Save_Args saved =
      CALL(Program_Save, .program = program);
  CHECK(saved.size == size && memcmp(saved.data, bytes, size) == 0);
  CALL(Blob_Destroy, .blob = saved.blob);
  return program;
}

static void Inspect(Coterie_Program* program) {
  const Coterie_Program_GetInfo_Args info =
      CALL(Program_GetInfo, .program = program);
  CHECK(info.num_replicas == NUM_RANKS && info.num_partitions == 1);
  CHECK(info.num_groupings == 4 && info.num_thunks == LENGTH(kSteps) + 5);

  const Coterie_Program_GetThunk_Args thunk =
      CALL(Program_GetThunk, .program = program, .index = 1);
  CHECK(strcmp(thunk.thunk.annotation, "product") == 0);
  CHECK(thunk.kind == KIND(ALL_REDUCE) && thunk.grouping == kBoth);
  CHECK(thunk.num_uses == 2 && thunk.uses[1].is_written);
  CALL(Blob_Destroy, .blob = thunk.blob);

  const Coterie_Program_GetDeviceGroups_Args groups = CALL(
      Program_GetDeviceGroups, .program = program, .grouping = kPartitions);
  CHECK(groups.is_degenerate && groups.num_groups == NUM_RANKS);
  CHECK(groups.devices[1] == kDevices[1]);
  CALL(Blob_Destroy, .blob = groups.blob);
}

static Coterie_Error* Double(Coterie_Callback_Args* args) {
  CHECK(args->thunk.id == 103 && args->num_buffers == 2);
  if (*(const bool*)args->user_arg) {
    WaitForAllThreads();
    return CALL(Error_Create, .code = COTERIE_CODE_OUT_OF_RANGE,
                .message = "on purpose")
        .error;
  }
  *(int32_t*)args->buffers[1].data = 2 * *(int32_t*)args->buffers[0].data;
  return NULL;
}

static void CheckResults(int32_t rank, const Coterie_Buffer* buffers) {
  int32_t (*slots)[4] = buffers[kOutput].data;
  for (size_t i = 0; i < LENGTH(kSteps); ++i) {
    CHECK(slots[i][0] == kSteps[i].expected[rank][0]);
    CHECK(slots[i][1] == kSteps[i].expected[rank][1]);
  }
  CHECK(slots[kDoubled][0] == 12);
  for (int i = 0; i < kNumTypes; ++i)
    CHECK(slots[kFirstOfEachType + i][0] == 4);
  /* Over a root of 8, {4, -4} becomes 1 and -2, as 8-bit floats. */
  const float* sums = (const float*)slots[kSums];
  const uint8_t* normed = (const uint8_t*)slots[kNormed];
  CHECK(sums[0] == 4 && sums[1] == -4 && normed[0] == 0x38 &&
        normed[1] == 0xc0);
  void* const* block = buffers[kBlock].data;
  CHECK(block[3 + rank] == buffers[kOutput].data);
}

void RunProgram(const Rank* rank, const char* path) {
  Coterie_Program* program = Load(path);
  Inspect(program);
  bool must_fail = false;
  const Coterie_Callback callback = {"double", Double, &must_fail};
  Coterie_Executor* executor =
      CALL(Executor_Create, .client = rank->client, .program = program,
           .device = kDevices[rank->index], .callbacks = &callback,
           .num_callbacks = 1, .communication_id = 3)
          .executor;
  CALL(Program_Destroy, .program = program);

  Coterie_Allocation* allocations[LENGTH(kSizes)];
  Coterie_Buffer buffers[LENGTH(kSizes)];
  for (size_t i = 0; i < LENGTH(kSizes); ++i) {
    const Coterie_Allocation_Create_Args made =
        CALL(Allocation_Create, .client = rank->client, .size = kSizes[i]);
    allocations[i] = made.allocation;
    buffers[i] = (Coterie_Buffer){memset(made.data, 0, kSizes[i]), kSizes[i]};
  }
  int32_t* input = buffers[kInput].data;
  input[0] = 2 * (rank->index + 1);
  input[1] = 10 * (rank->index + 1);
  const float norm_inputs[][4] = {{1, -1}, {2, -2}, {3, 7}, {2}};
  memcpy((char*)buffers[kOutput].data + Slot(kOutput, kRow).offset, norm_inputs,
         sizeof norm_inputs);

#define RUN .executor = executor, .buffers = buffers, .num_buffers = 3
  CALL(Executor_Run, RUN);
  CheckResults(rank->index, buffers);
  /* A failure leaves a flight record that has thunks. */
  must_fail = true;
  CHECK(CODE_OF(Executor_Run, RUN) == COTERIE_CODE_OUT_OF_RANGE);
  WaitForAllThreads();

  CALL(Executor_Destroy, .executor = executor);
  for (size_t i = 0; i < LENGTH(kSizes); ++i) {
    CALL(Allocation_Destroy, .allocation = allocations[i]);
  }
}
