/* Optional helpers for loading and calling the plugin. Header-only C99; link
 * with -ldl where dlopen is not in libc. */
#ifndef COTERIE_LOADER_H_
#define COTERIE_LOADER_H_

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "coterie/coterie.h"

/* In C, starts an argument struct:
 *   Coterie_Client_Create_Args args = {COTERIE_ARGS(Client_Create), ...}; */
#define COTERIE_ARGS(function) \
  .struct_size = Coterie_##function##_Args_STRUCT_SIZE

/* Whether the loaded plugin is recent enough to have `function`. */
#define COTERIE_HAS(api, function) \
  ((api)->struct_size >= COTERIE_SIZE_THROUGH(Coterie_Api, function))

/* Like COTERIE_HAS, and writes the reason into `message` if it is false. */
#define COTERIE_REQUIRE(api, function, message, message_size)            \
  Coterie_RequireEntry(api, COTERIE_SIZE_THROUGH(Coterie_Api, function), \
                       #function, message, message_size)

static inline bool Coterie_RequireEntry(const Coterie_Api* api,
                                        size_t entry_end, const char* name,
                                        char* message, size_t message_size) {
  if (api->struct_size >= entry_end) return true;
  snprintf(message, message_size,
           "the plugin has ABI %d.%d, which lacks %s; this program was built "
           "for %d.%d",
           (int)api->version.major_version, (int)api->version.minor_version,
           name, COTERIE_API_MAJOR, COTERIE_API_MINOR);
  return false;
}

/* Loads the plugin at `path`. A null path means the variable COTERIE_PLUGIN, or
 * else "libcoterie.so" wherever dlopen finds it. A leading "~/" stands for the
 * home folder. On failure, returns null and writes the reason into `message`.
 */
static inline const Coterie_Api* Coterie_Load(const char* path, char* message,
                                              size_t message_size) {
  const Coterie_Api* (*get_api)(void) = NULL;
  const Coterie_Api* api = NULL;
  void* library = NULL;
  void* symbol = NULL;
  const char* home = getenv("HOME");
  char expanded[4096];
  bool is_expanded = false;

  if (path == NULL) path = getenv("COTERIE_PLUGIN");
  if (path == NULL || path[0] == '\0') path = "libcoterie.so";
  is_expanded = strncmp(path, "~/", 2) == 0 && home != NULL &&
                snprintf(expanded, sizeof expanded, "%s%s", home, path + 1) <
                    (int)sizeof expanded;

  library = dlopen(is_expanded ? expanded : path, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    snprintf(message, message_size, "cannot load the plugin: %s", dlerror());
    return NULL;
  }
  symbol = dlsym(library, "GetCoterieApi");
  if (symbol == NULL) {
    snprintf(message, message_size,
             "%s is not a Coterie plugin: it has no GetCoterieApi", path);
    dlclose(library);
    return NULL;
  }
  /* ISO C has no cast from an object pointer to a function pointer. */
  memcpy((void*)&get_api, (const void*)&symbol, sizeof symbol);
  api = get_api();
  if (api->version.major_version != COTERIE_API_MAJOR) {
    snprintf(message, message_size,
             "%s has ABI %d.%d, but this program needs major version %d", path,
             (int)api->version.major_version, (int)api->version.minor_version,
             COTERIE_API_MAJOR);
    dlclose(library);
    return NULL;
  }
  return api;
}

#endif /* COTERIE_LOADER_H_ */
