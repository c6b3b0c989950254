/* Every operation, with streams, events and groups. */
#include "client.h"

/* Rank 0 has the input {2, 10, 100}, and rank 1 has twice that. */
typedef struct Data {
  int32_t rank;
  int32_t in[3];
  int32_t out[3];
} Data;

#define FROM(index, count) {&data->in[index], (count) * sizeof(int32_t)}
#define INTO(index, count) {&data->out[index], (count) * sizeof(int32_t)}
#define OPERATE(name, ...)                                \
  CALL(Communicator_##name, .communicator = communicator, \
       .element_type = COTERIE_TYPE_S32, __VA_ARGS__)

/* Takes the three outputs of rank 0, then those of rank 1. Clears them. */
#define EXPECT(...)                                                   \
  CHECK(memcmp(data->out, (int32_t[6]){__VA_ARGS__} + 3 * data->rank, \
               sizeof data->out) == 0);                               \
  memset(data->out, 0, sizeof data->out)

static void UseEvenOperations(Coterie_Communicator* communicator, Data* data) {
  OPERATE(AllReduce, .send = FROM(0, 3), .recv = INTO(0, 3), .count = 3);
  EXPECT(6, 30, 300, 6, 30, 300);
  OPERATE(Reduce, .send = FROM(0, 2), .recv = INTO(0, 2), .count = 2,
          .reduction = COTERIE_REDUCTION_PRODUCT, .root = 1);
  EXPECT(0, 0, 0, 8, 200, 0);
  OPERATE(Broadcast, .send = FROM(0, 2), .recv = INTO(0, 2), .count = 2,
          .root = 1);
  EXPECT(4, 20, 0, 4, 20, 0);
  OPERATE(ReduceScatter, .send = FROM(0, 2), .recv = INTO(0, 1), .count = 1,
          .reduction = COTERIE_REDUCTION_AVERAGE);
  EXPECT(3, 0, 0, 15, 0, 0);
  OPERATE(AllGather, .send = FROM(0, 1), .recv = INTO(0, 2), .count = 1);
  EXPECT(2, 4, 0, 2, 4, 0);

  const Coterie_ConstBuffer send[] = {FROM(0, 1), FROM(1, 1)};
  const Coterie_Buffer recv[] = {INTO(0, 1), INTO(1, 1)};
  OPERATE(AllToAll, .send = send, .recv = recv, .num_blocks = 2, .count = 1);
  EXPECT(2, 4, 0, 10, 20, 0);

  OPERATE(Gather, .send = FROM(0, 1), .recv = recv, .num_blocks = 2, .count = 1,
          .root = 1);
  EXPECT(0, 0, 0, 2, 4, 0);
  OPERATE(Scatter, .send = send, .recv = INTO(0, 1), .num_blocks = 2,
          .count = 1, .root = 1);
  EXPECT(4, 0, 0, 20, 0, 0);
  OPERATE(AllReduce, .send = FROM(0, 2), .recv = INTO(0, 2), .count = 2,
          .reduction = COTERIE_REDUCTION_XOR);
  EXPECT(2 ^ 4, 10 ^ 20, 0, 2 ^ 4, 10 ^ 20, 0);

  const int32_t other = 1 - data->rank;
  OPERATE(Permute, .send = FROM(0, 1), .recv = INTO(0, 1), .count = 1,
          .source = &other, .targets = &other, .num_targets = 1);
  EXPECT(4, 0, 0, 2, 0, 0);
}

static void UseUnevenOperations(Coterie_Communicator* communicator,
                                Data* data) {
  const uint64_t counts[] = {1, 2};
  const uint64_t own = counts[data->rank];
  const Coterie_ConstBuffer send[] = {FROM(0, 1), FROM(1, 2)};
  const Coterie_Buffer recv[] = {INTO(0, 1), INTO(1, 2)};
  OPERATE(AllGatherV, .send = FROM(0, own), .recv = recv, .counts = counts,
          .num_blocks = 2);
  EXPECT(2, 4, 20, 2, 4, 20);
  OPERATE(ReduceScatterV, .send = send, .recv = INTO(0, own), .counts = counts,
          .num_blocks = 2, .reduction = COTERIE_REDUCTION_MAX);
  EXPECT(4, 0, 0, 20, 200, 0);

  /* Rank 1 keeps two elements, and every other pair has one. */
  const uint64_t pair_counts[] = {1, own};
  OPERATE(AllToAllV, .send = send, .send_counts = pair_counts, .recv = recv,
          .recv_counts = pair_counts, .num_blocks = 2);
  EXPECT(2, 4, 0, 10, 20, 200);
}

static void CountSuccess(Coterie_Error* error, void* user_arg) {
  *(int*)user_arg += error == NULL;
}

static void Finish(Coterie_Event* event) {
  CALL(Event_Await, .event = event, .timeout_ms = 60000, .may_run_work = true);
  CHECK(CALL(Event_IsReady, .event = event).is_ready);
  int successes = 0;
  CALL(Event_OnReady, .event = event, .callback = CountSuccess,
       .user_arg = &successes);
  CHECK(successes == 1);
  CALL(Event_Destroy, .event = event);
}

static void UseTaggedTransfers(Coterie_Communicator* communicator, Data* data) {
  const int32_t other = 1 - data->rank;
  Coterie_Event* sent = OPERATE(SendTagged, .send = FROM(1, 2), .count = 2,
                                .peer = other, .tag = -5)
                            .event;
  Coterie_Event* received = OPERATE(RecvTagged, .recv = INTO(0, 2), .count = 2,
                                    .peer = COTERIE_ANY_SOURCE, .tag = -5)
                                .event;
  CALL(Event_Await, .event = received, .timeout_ms = 60000);
  CHECK(CALL(Event_GetSource, .event = received).source == other);
  Finish(received);
  Finish(sent);
  EXPECT(20, 200, 0, 10, 100, 0);
}

static Coterie_Error* CountCall(void* user_arg) {
  ++*(int*)user_arg;
  return NULL;
}

static void UseStream(const Rank* rank, Data* data) {
  Coterie_Communicator* communicator = rank->communicator;
  Coterie_Stream* stream = CALL(Stream_Create, .client = rank->client).stream;
  CHECK(CALL(Stream_GetInfo, .stream = stream).cuda_stream == NULL);

  Coterie_Event* event = NULL;
  CALL(Communicator_BeginGroup, .communicator = communicator);
  OPERATE(Send, .send = FROM(0, 2), .count = 2, .peer = 1 - data->rank,
          .launch = {.stream = stream});
  OPERATE(Recv, .recv = INTO(1, 2), .count = 2, .peer = 1 - data->rank,
          .launch = {.stream = stream});
  CALL(Communicator_EndGroup, .communicator = communicator, .event = &event);
  Finish(event);
  EXPECT(0, 4, 20, 0, 2, 10);

  CALL(Communicator_Barrier, .communicator = communicator,
       .launch = {.stream = stream, .event = &event});
  int num_calls = 0;
  CALL(Stream_AddCallback, .stream = stream, .callback = CountCall,
       .user_arg = &num_calls);
  CALL(Stream_Synchronize, .stream = stream);
  CHECK(num_calls == 1);
  Finish(event);
  CALL(Stream_Destroy, .stream = stream);
}

void UseCollectives(const Rank* rank) {
  const int32_t factor = rank->index + 1;
  Data data = {rank->index, {2 * factor, 10 * factor, 100 * factor}, {0}};
  UseEvenOperations(rank->communicator, &data);
  UseUnevenOperations(rank->communicator, &data);
  UseTaggedTransfers(rank->communicator, &data);
  UseStream(rank, &data);
  CHECK(CODE_OF(Communicator_AllReduce, .communicator = rank->communicator,
                .count = 1, .element_type = COTERIE_TYPE_F32) ==
        COTERIE_CODE_INVALID_ARGUMENT);
}
