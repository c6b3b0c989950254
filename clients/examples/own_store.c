/* Three processes meet through a key-value store of the caller's own, and sum a
 * number. The store is a table in shared memory. A framework would use the
 * store that it already has. */
#define _DEFAULT_SOURCE

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "coterie/loader.h"

enum { kNumRanks = 3, kMaxEntries = 256 };

typedef struct Entry {
  char key[512];
  char value[16384];
  size_t size;
} Entry;

/* Entries are only added, so a value never moves or changes. */
typedef struct Table {
  pthread_mutex_t mutex;
  size_t num_entries;
  Entry entries[kMaxEntries];
} Table;

static const Coterie_Api* api;

static Coterie_Error* MakeError(Coterie_Code code, const char* message) {
  Coterie_Error_Create_Args args = {COTERIE_ARGS(Error_Create), .code = code,
                                    .message = message};
  api->Error_Create(&args);
  return args.error;
}

/* The caller holds the mutex. */
static const Entry* Find(const Table* table, const char* key) {
  for (size_t i = 0; i < table->num_entries; ++i) {
    if (strcmp(table->entries[i].key, key) == 0) return &table->entries[i];
  }
  return NULL;
}

/* The caller holds the mutex. */
static bool Append(Table* table, const char* key, const char* value,
                   size_t size) {
  Entry* entry = table->entries + table->num_entries;
  if (table->num_entries == kMaxEntries || strlen(key) >= sizeof entry->key ||
      size > sizeof entry->value) {
    return false;
  }
  snprintf(entry->key, sizeof entry->key, "%s", key);
  memcpy(entry->value, value, size);
  entry->size = size;
  ++table->num_entries;
  return true;
}

static Coterie_Error* Put(Coterie_Store_Put_Args* args) {
  Table* table = args->user_arg;
  Coterie_Error* error = NULL;
  pthread_mutex_lock(&table->mutex);
  if (Find(table, args->key) != NULL) {
    error = MakeError(COTERIE_CODE_ALREADY_EXISTS, "the key has a value");
  } else if (!Append(table, args->key, args->value, args->value_size)) {
    error = MakeError(COTERIE_CODE_RESOURCE_EXHAUSTED, "the table is full");
  }
  pthread_mutex_unlock(&table->mutex);
  return error;
}

static Coterie_Error* TryGet(Coterie_Store_Get_Args* args) {
  Table* table = args->user_arg;
  pthread_mutex_lock(&table->mutex);
  const Entry* entry = Find(table, args->key);
  pthread_mutex_unlock(&table->mutex);
  if (entry == NULL) return MakeError(COTERIE_CODE_NOT_FOUND, "no value yet");
  args->value = entry->value; /* The plugin copies it. */
  args->value_size = entry->size;
  return NULL;
}

/* Prints the error, if there is one, and then ends the process. */
static void ExitOn(Coterie_Error* error) {
  Coterie_Error_GetInfo_Args info = {COTERIE_ARGS(Error_GetInfo),
                                     .error = error};
  if (error == NULL) return;
  api->Error_GetInfo(&info);
  fprintf(stderr, "%s\n", info.message);
  exit(EXIT_FAILURE);
}

static void RunRank(Table* table, int32_t rank) {
  Coterie_Store store = {Coterie_Store_STRUCT_SIZE, .user_arg = table,
                         .put = Put, .try_get = TryGet};
  Coterie_Option options[] = {{"backend", "host"}, {"timeout", "30s"}};
  Coterie_Client_Create_Args made = {COTERIE_ARGS(Client_Create),
                                     .options = options, .num_options = 2,
                                     .store = &store};
  ExitOn(api->Client_Create(&made));

  /* This process creates one of the clique's ranks, and waits for the rest. */
  Coterie_CliqueKey key = {Coterie_CliqueKey_STRUCT_SIZE,
                           .num_devices = kNumRanks};
  Coterie_Clique_Create_Args formed = {
      COTERIE_ARGS(Clique_Create), .client = made.client, .key = &key,
      .local_ranks = &rank, .num_local_ranks = 1};
  ExitOn(api->Clique_Create(&formed));

  Coterie_Clique_GetCommunicator_Args got = {
      COTERIE_ARGS(Clique_GetCommunicator), .clique = formed.clique,
      .rank = rank};
  ExitOn(api->Clique_GetCommunicator(&got));

  int32_t value = rank + 1;
  Coterie_Communicator_AllReduce_Args sum = {
      COTERIE_ARGS(Communicator_AllReduce),
      .communicator = got.communicator,
      .send = {&value, sizeof value},
      .recv = {&value, sizeof value},
      .count = 1,
      .element_type = COTERIE_TYPE_S32};
  ExitOn(api->Communicator_AllReduce(&sum));
  printf("rank %d: %d\n", (int)rank, (int)value);
}

static Table* MakeSharedTable(void) {
  Table* table = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (table == MAP_FAILED) return NULL;
  pthread_mutexattr_t shared;
  pthread_mutexattr_init(&shared);
  pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&table->mutex, &shared);
  return table;
}

int main(void) {
  char why[256] = "cannot map the table";
  Table* table = MakeSharedTable();
  if (table != NULL) api = Coterie_Load(NULL, why, sizeof why);
  if (api == NULL) {
    fprintf(stderr, "%s\n", why);
    return EXIT_FAILURE;
  }
  for (int32_t rank = 0; rank < kNumRanks; ++rank) {
    if (fork() != 0) continue;
    RunRank(table, rank);
    return EXIT_SUCCESS;
  }
  int num_successes = 0;
  for (int status = 0; wait(&status) > 0;) num_successes += status == 0;
  return num_successes == kNumRanks ? EXIT_SUCCESS : EXIT_FAILURE;
}
