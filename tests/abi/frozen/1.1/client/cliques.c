/* Locks, splitting, failure and recovery. */
#include "client.h"

static size_t NumRanksOf(Coterie_Clique* clique) {
  return CALL(Clique_GetInfo, .clique = clique).key->num_devices;
}

void UseAcquiringAndSplitting(const Rank* rank) {
  const Coterie_CliqueKey key = {START(CliqueKey), .num_devices = NUM_RANKS,
                                 .devices = kDevices, .communication_id = 2};
  const Coterie_CliqueRequest request = {START(CliqueRequest), .key = &key};
  const Coterie_CliqueRequest* requests[] = {&request};
  Coterie_Clique* parent = NULL;
  Coterie_CliqueLock* lock =
      CALL(Client_AcquireCliques, .client = rank->client, .run_id = 1,
           .device = kDevices[rank->index], .requests = requests,
           .num_requests = 1, .cliques = &parent)
          .lock;
  CHECK(NumRanksOf(parent) == NUM_RANKS);

  const Coterie_CliqueKey halves[] = {
      {START(CliqueKey), .num_devices = 1, .devices = &kDevices[0]},
      {START(CliqueKey), .num_devices = 1, .devices = &kDevices[1]}};
  const Coterie_CliqueKey* keys[] = {&halves[0], &halves[1]};
  Coterie_Clique* children[2];
  CALL(Clique_Split, .clique = parent, .keys = keys, .num_keys = 2,
       .children = children);
  Coterie_Clique* child = children[rank->index];
  CHECK(children[1 - rank->index] == NULL && NumRanksOf(child) == 1);
  CHECK(strcmp(CALL(Clique_GetInfo, .clique = child).parent_id,
               CALL(Clique_GetInfo, .clique = parent).id) == 0);

  CALL(CliqueLock_Destroy, .lock = lock);
  CALL(Clique_Destroy, .clique = child);
  CALL(Clique_Destroy, .clique = parent);
}

static void Disagree(const Rank* rank) {
  float data[2] = {0};
  CALL(Clique_CheckHealth, .clique = rank->clique);
  WaitForAllThreads();
  CHECK(CODE_OF(Communicator_AllReduce, .communicator = rank->communicator,
                .send = {data, sizeof data}, .recv = {data, sizeof data},
                .count = 1 + rank->index, .element_type = COTERIE_TYPE_F32) ==
        COTERIE_CODE_FAILED_PRECONDITION);
  CHECK(CODE_OF(Clique_CheckHealth, .clique = rank->clique) ==
        COTERIE_CODE_FAILED_PRECONDITION);

  const Coterie_Clique_GetFlightRecord_Args record =
      CALL(Clique_GetFlightRecord, .clique = rank->clique);
  CHECK(strlen(record.json) == record.json_size);
  CHECK(strstr(record.json, "coterie.flight_record") != NULL);
  CALL(Blob_Destroy, .blob = record.blob);
}

void UseRecovery(const Rank* rank) {
  Disagree(rank);
  Coterie_Clique* next =
      CALL(Clique_Regroup, .clique = rank->clique).new_clique;
  CHECK(NumRanksOf(next) == NUM_RANKS);
  CHECK(!CALL(Clique_IsCancelled, .clique = next).is_cancelled);
  WaitForAllThreads();

  CALL(Clique_Cancel, .clique = next);
  CHECK(CALL(Clique_IsCancelled, .clique = next).is_cancelled);
  CHECK(CALL(Clique_Abort, .clique = next).is_idle);
  CALL(Clique_Destroy, .clique = next);
}
