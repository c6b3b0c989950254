// This file must not see today's header, so it is a library of its own.
#include "tests/abi/first_sizes.h"

#include "tests/abi/frozen/1.0/include/coterie/coterie.h"

static_assert(COTERIE_API_MINOR == 0);

namespace coterie::test {

std::optional<size_t> SizeInFirstRelease(std::string_view function) {
  struct Entry {
    std::string_view function;
    size_t size;
  };
#define COTERIE_ENTRY(name) {#name, Coterie_##name##_Args_STRUCT_SIZE},
  constexpr Entry kEntries[] = {COTERIE_FOR_EACH_FUNCTION(COTERIE_ENTRY)};
#undef COTERIE_ENTRY
  for (const Entry& entry : kEntries) {
    if (entry.function == function) return entry.size;
  }
  return std::nullopt;
}

}  // namespace coterie::test
