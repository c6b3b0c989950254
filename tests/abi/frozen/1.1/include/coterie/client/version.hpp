// Part of coterie/coterie.hpp: the inline namespace that holds its names.
//
// Argument structs grow from release to release, and the functions here pass
// them by value. So each release has its own namespace, such as v1_1. Otherwise
// the dynamic linker could bind one library's call to another library's copy of
// the function, which was built with other structs.
#ifndef COTERIE_CLIENT_VERSION_HPP_
#define COTERIE_CLIENT_VERSION_HPP_

#include "coterie/coterie.h"

#define COTERIE_INTERNAL_PASTE(major, minor) v##major##_##minor
#define COTERIE_INTERNAL_EXPAND(major, minor) \
  COTERIE_INTERNAL_PASTE(major, minor)
#define COTERIE_INTERNAL_VERSION \
  COTERIE_INTERNAL_EXPAND(COTERIE_API_MAJOR, COTERIE_API_MINOR)

#endif  // COTERIE_CLIENT_VERSION_HPP_
