/* client FOLDER [PROGRAM...]
 *
 * Leaves program.pb and flight_records/ in FOLDER, also runs each PROGRAM that
 * it has saved before, and prints the functions that it did not call. */
#define _DEFAULT_SOURCE
#include <limits.h>
#include <pthread.h>

#include "client.h"

const int64_t kDevices[NUM_RANKS] = {7, 5};
static const uint64_t kIncarnations[NUM_RANKS] = {101, 102};

static pthread_barrier_t barrier;
static char records_folder[PATH_MAX];
static char new_program[PATH_MAX];
static char** old_programs;

void WaitForAllThreads(void) { pthread_barrier_wait(&barrier); }

static void Log(Coterie_LogLevel level, const char* message, void* user_arg) {
  CHECK(level >= COTERIE_LOG_ERROR && level <= COTERIE_LOG_DEBUG);
  CHECK(message[0] != '\0' && user_arg == &barrier);
}

/* Only a GPU runs this. */
static void OnFailure(Coterie_Failure_Args* args) { CHECK(args == NULL); }

static bool OnWait(void* user_arg) {
  CHECK(user_arg == &barrier);
  return false;
}

static Coterie_Client* CreateClient(void) {
  const Coterie_Store store = MakeStore();
  const Coterie_Option options[] = {
      {"backend", "host"},
      {"timeout", "60s"},
      {"log_level", "debug"},
      {"flight_record_directory", records_folder}};
  Coterie_Client* client =
      CALL(Client_Create, .options = options, .num_options = LENGTH(options),
           .store = &store, .log = Log, .log_user_arg = &barrier,
           .on_failure = OnFailure, .on_wait = OnWait,
           .on_wait_user_arg = &barrier)
          .client;

  const Coterie_Client_GetInfo_Args info =
      CALL(Client_GetInfo, .client = client);
  CHECK(strcmp(info.backend, "host") == 0 && info.plugin_version[0] == '1');
  CHECK(info.num_devices == 1 && info.timeout_ms == 60000);

  const Coterie_Client_GetCapabilities_Args found =
      CALL(Client_GetCapabilities, .client = client);
  bool has_host = false;
  for (size_t i = 0; i < found.num_capabilities; ++i) {
    if (strcmp(found.capabilities[i].name, "backend.host") == 0) {
      has_host = found.capabilities[i].is_available;
    }
  }
  CHECK(has_host);

  const Coterie_TaskState tasks[] = {
      {0, kIncarnations[0], &kDevices[0], 1, true},
      {1, kIncarnations[1], &kDevices[1], 1, true}};
  CALL(Client_UpdateTaskStates, .client = client, .tasks = tasks,
       .num_tasks = LENGTH(tasks));
  return client;
}

static void JoinClique(Rank* rank) {
  const Coterie_CliqueKey key = {START(CliqueKey),
                                 .num_devices = NUM_RANKS,
                                 .devices = kDevices,
                                 .communication_id = 1,
                                 .incarnations = kIncarnations,
                                 .num_incarnations = NUM_RANKS};
  rank->clique = CALL(Clique_Create, .client = rank->client, .key = &key,
                      .local_ranks = &rank->index, .num_local_ranks = 1)
                     .clique;
  const Coterie_Clique_GetInfo_Args clique =
      CALL(Clique_GetInfo, .clique = rank->clique);
  CHECK(clique.key->devices[1] == kDevices[1]);
  CHECK(clique.num_local_ranks == 1 && clique.local_ranks[0] == rank->index);
  CHECK(clique.has_peer_access && strcmp(clique.topology, "cpu") == 0);

  rank->communicator =
      CALL(Clique_GetCommunicator, .clique = rank->clique, .rank = rank->index)
          .communicator;
  const Coterie_Communicator_GetInfo_Args info =
      CALL(Communicator_GetInfo, .communicator = rank->communicator);
  CHECK(info.rank == rank->index && info.num_ranks == NUM_RANKS);
  CHECK(info.supports_device_communicators);
}

static void* RunRank(void* argument) {
  Rank* rank = argument;
  rank->client = CreateClient();
  JoinClique(rank);
  UseCollectives(rank);
  UseQueries(rank);
  UseRmsNorm(rank);
  UsePutsAndSignals(rank);
  UseKernel(rank);
  UseAcquiringAndSplitting(rank);
  RunProgram(rank, new_program);
  for (char** path = old_programs; *path != NULL; ++path) {
    RunProgram(rank, *path);
  }
  UseRecovery(rank);
  CALL(Communicator_Destroy, .communicator = rank->communicator);
  CALL(Clique_Destroy, .clique = rank->clique);
  CALL(Client_Cancel, .client = rank->client);
  CALL(Client_Destroy, .client = rank->client);
  return NULL;
}

/* No launcher has started this process. */
static void JoinJobOfOne(void) {
  const Coterie_Option host = {"backend", "host"};
  Coterie_Client* client =
      CALL(Client_Create, .options = &host, .num_options = 1).client;
  const Coterie_Clique_CreateForJob_Args job =
      CALL(Clique_CreateForJob, .client = client, .communication_id = 9);
  CHECK(job.rank == 0 && job.num_ranks == 1);
  CALL(Clique_Destroy, .clique = job.clique);
  CALL(Client_Destroy, .client = client);
}

int main(int argc, char** argv) {
  CHECK(argc >= 2);
  snprintf(records_folder, PATH_MAX, "%s/flight_records", argv[1]);
  snprintf(new_program, PATH_MAX, "%s/program.pb", argv[1]);
  old_programs = argv + 2;

  LoadPlugin();
  JoinJobOfOne();
  SaveProgram(new_program);
  CHECK(pthread_barrier_init(&barrier, NULL, NUM_RANKS) == 0);
  Rank ranks[NUM_RANKS];
  pthread_t threads[NUM_RANKS];
  for (int i = 0; i < NUM_RANKS; ++i) {
    ranks[i] = (Rank){.index = i};
    CHECK(pthread_create(&threads[i], NULL, RunRank, &ranks[i]) == 0);
  }
  for (int i = 0; i < NUM_RANKS; ++i) pthread_join(threads[i], NULL);
  PrintFunctionsNotCalled();
  return 0;
}
