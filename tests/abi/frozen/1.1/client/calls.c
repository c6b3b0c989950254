/* Loads the plugin, and calls it with nothing usable behind each struct. */
#define _DEFAULT_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#include "client.h"

#define CANARY 0xa5

#define QUOTE(name) #name,
static const char* const kNames[] = {COTERIE_FOR_EACH_FUNCTION(QUOTE)};

static const Coterie_Api* api;
static bool was_called[kNumFunctions];

static void Die(const char* subject, const char* message) {
  fprintf(stderr, "%s: %s\n", subject, message);
  _exit(1);
}

void Check(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: ", file, line);
  Die("not true", condition);
}

Coterie_Extension* Extensions(void) {
#ifdef UNKNOWN_EXTENSIONS
  static Coterie_Extension last = {sizeof last, 0x7fff0002, NULL};
  static Coterie_Extension first = {sizeof first, 0x7fff0001, &last};
  return &first;
#else
  return NULL;
#endif
}

void LoadPlugin(void) {
  char why[1024];
  api = Coterie_Load(NULL, why, sizeof why);
  if (api == NULL) Die("loader", why);
#define REQUIRE(name) \
  if (!COTERIE_REQUIRE(api, name, why, sizeof why)) Die("loader", why);
  COTERIE_FOR_EACH_FUNCTION(REQUIRE)
  CHECK(COTERIE_HAS(api, Executor_Run));
}

static Coterie_Error* Dispatch(Function function, void* args) {
  __atomic_store_n(&was_called[function], true, __ATOMIC_RELAXED);
#define DISPATCH(name) \
  if (function == k##name) return api->name(args);
  COTERIE_FOR_EACH_FUNCTION(DISPATCH)
  abort();
}

/* The struct ends at a page that cannot be touched, with canaries in any gap
 * that alignment leaves. */
Coterie_Error* Try(Function function, void* args) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t size = *(size_t*)args;
  unsigned char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  unsigned char* fenced = pages + (page - size) / 8 * 8;
  memset(pages, CANARY, page);
  memcpy(fenced, args, size);

  Coterie_Error* error = Dispatch(function, fenced);

  for (const unsigned char* gap = fenced + size; gap < pages + page; ++gap) {
    if (*gap != CANARY) Die(kNames[function], "it wrote past struct_size");
  }
  memcpy(args, fenced, size);
  munmap(pages, 2 * page);
  return error;
}

void Succeed(Function function, void* args) {
  Coterie_Error* error = Try(function, args);
  if (error == NULL) return;
  Coterie_Error_GetInfo_Args info = {COTERIE_ARGS(Error_GetInfo),
                                     .error = error};
  api->Error_GetInfo(&info);
  Die(kNames[function], info.message);
}

Coterie_Code TakeCode(Coterie_Error* error) {
  if (error == NULL) return COTERIE_CODE_OK;
  const Coterie_Code code = CALL(Error_GetInfo, .error = error).code;
  CALL(Error_Destroy, .error = error);
  return code;
}

void PrintFunctionsNotCalled(void) {
  for (int function = 0; function < kNumFunctions; ++function) {
    if (!was_called[function]) puts(kNames[function]);
  }
}
