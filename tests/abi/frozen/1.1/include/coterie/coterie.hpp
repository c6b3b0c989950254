// Coterie for C++17: handles that free themselves, typed spans, and errors as
// exceptions. It is header-only, and reaches the plugin through the C table
// alone. Link with -ldl where dlopen is not in libc. docs/cpp.md teaches it.
//
// Every function throws Error if the plugin refuses or fails the call. Thread
// safety and lifetimes are as coterie.h gives them for the function's entry in
// the table.
#ifndef COTERIE_COTERIE_HPP_
#define COTERIE_COTERIE_HPP_

#include "coterie/client/cliques.hpp"
#include "coterie/client/collectives.hpp"
#include "coterie/client/error.hpp"
#include "coterie/client/handles.hpp"
#include "coterie/client/memory.hpp"
#include "coterie/client/programs.hpp"
#include "coterie/client/span.hpp"
#include "coterie/client/streams.hpp"
#include "coterie/client/table.hpp"
#include "coterie/coterie.h"

#endif  // COTERIE_COTERIE_HPP_
