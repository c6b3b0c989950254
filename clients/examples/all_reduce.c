/* Sums an array across two ranks of one process. */
#include "coterie/loader.h"

static const Coterie_Api* api;

static void Die(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void Check(Coterie_Error* error) {
  if (error == NULL) return;
  Coterie_Error_GetInfo_Args info = {COTERIE_ARGS(Error_GetInfo),
                                     .error = error};
  api->Error_GetInfo(&info);
  Die(info.message);
}

/* Makes a call, and keeps its arguments and outputs in the variable `args`. */
#define CALL(args, function, ...)                                         \
  Coterie_##function##_Args args = {COTERIE_ARGS(function), __VA_ARGS__}; \
  Check(api->function(&args))

int main(void) {
  char why[256];
  api = Coterie_Load(NULL, why, sizeof why);
  if (api == NULL) Die(why);

  Coterie_Option host = {"backend", "host"};
  Coterie_CliqueKey key = {Coterie_CliqueKey_STRUCT_SIZE, .num_devices = 2};
  CALL(made, Client_Create, .options = &host, .num_options = 1);
  CALL(formed, Clique_Create, .client = made.client, .key = &key);

  float data[2][3] = {{1, 2, 3}, {10, 20, 30}};
  Coterie_Event* done[2];
  for (int rank = 0; rank < 2; ++rank) {
    /* With a stream each, the ranks run side by side. */
    CALL(own, Stream_Create, .client = made.client);
    CALL(got, Clique_GetCommunicator, .clique = formed.clique, .rank = rank);
    CALL(start, Communicator_AllReduce, .communicator = got.communicator,
         .send = {data[rank], sizeof data[rank]},
         .recv = {data[rank], sizeof data[rank]}, .count = 3,
         .element_type = COTERIE_TYPE_F32,
         .launch = {.stream = own.stream, .event = &done[rank]});
  }
  for (int rank = 0; rank < 2; ++rank) {
    CALL(wait, Event_Await, .event = done[rank]);
    const float* sum = data[rank];
    printf("rank %d: %g %g %g\n", rank, sum[0], sum[1], sum[2]);
    if (sum[0] != 11 || sum[1] != 22 || sum[2] != 33) Die("wrong sum");
  }
  return 0; /* Exiting with live handles is safe. */
}
