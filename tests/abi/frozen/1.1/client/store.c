/* A framework's key-value store: a list that keeps each key's first value. */
#include <pthread.h>

#include "client.h"

typedef struct Entry {
  struct Entry* next;
  char* key;
  char* value;
  size_t value_size;
} Entry;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Entry* entries;

static void* Copy(const void* data, size_t size) {
  void* copy = malloc(size + 1);
  CHECK(copy != NULL);
  return size == 0 ? copy : memcpy(copy, data, size);
}

static const Entry* Find(const Entry* entry, const char* key) {
  while (entry != NULL && strcmp(entry->key, key) != 0) entry = entry->next;
  return entry;
}

static Coterie_Error* Put(Coterie_Store_Put_Args* args) {
  Entry** first = args->user_arg;
  pthread_mutex_lock(&mutex);
  const bool is_new = Find(*first, args->key) == NULL;
  if (is_new) {
    const Entry entry = {*first, Copy(args->key, strlen(args->key) + 1),
                         Copy(args->value, args->value_size), args->value_size};
    *first = Copy(&entry, sizeof entry);
  }
  pthread_mutex_unlock(&mutex);
  if (is_new) return NULL;
  return CALL(Error_Create, .code = COTERIE_CODE_ALREADY_EXISTS).error;
}

static Coterie_Error* TryGet(Coterie_Store_Get_Args* args) {
  Entry** first = args->user_arg;
  pthread_mutex_lock(&mutex);
  const Entry* entry = Find(*first, args->key);
  pthread_mutex_unlock(&mutex);
  if (entry == NULL) {
    return CALL(Error_Create, .code = COTERIE_CODE_NOT_FOUND).error;
  }
  args->release = free;
  args->release_arg = Copy(entry->value, entry->value_size);
  args->value = args->release_arg;
  args->value_size = entry->value_size;
  return NULL;
}

/* The entry is not freed, since TryGet may still be reading it. */
static Coterie_Error* Delete(Coterie_Store_Delete_Args* args) {
  Entry** link = args->user_arg;
  pthread_mutex_lock(&mutex);
  while (*link != NULL && strcmp((*link)->key, args->key) != 0)
    link = &(*link)->next;
  if (*link != NULL) *link = (*link)->next;
  pthread_mutex_unlock(&mutex);
  return NULL;
}

Coterie_Store MakeStore(void) {
  return (Coterie_Store){START(Store),         .user_arg = &entries,
                         .put = Put,           .try_get = TryGet,
                         .delete_key = Delete, .outlives_client = true};
}
