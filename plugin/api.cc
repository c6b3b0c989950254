// The table, and the boundary that no exception crosses.
#include <exception>
#include <new>

#include "coterie/coterie.h"
#include "plugin/adapters.h"

namespace coterie::plugin {
namespace {

template <typename Args>
Coterie_Error* Enter(absl::Status (&adapter)(Args&), const char* type,
                     Args* args, size_t first_released_size) {
  try {
    absl::Status status = CheckStruct("args", type, args, first_released_size);
    if (status.ok()) status = adapter(*args);
    return status.ok() ? nullptr : ToError(status);
  } catch (const std::bad_alloc&) {
    return OutOfMemoryError();
  } catch (const std::exception& exception) {
    return ToError(absl::InternalError(exception.what()));
  }
}

// Every struct still has the size that it was first released with. When one
// grows, its entry must keep asking for the old size, and its adapter must look
// at `struct_size` before it touches the new field.
constexpr Coterie_Api kApi = {
    .struct_size = sizeof(Coterie_Api),
    .version = {.struct_size = Coterie_ApiVersion_STRUCT_SIZE,
                .major_version = COTERIE_API_MAJOR,
                .minor_version = COTERIE_API_MINOR},
#define COTERIE_ENTRY(name)                            \
  .name = [](Coterie_##name##_Args* args) {            \
    return Enter(name, "Coterie_" #name "_Args", args, \
                 Coterie_##name##_Args_STRUCT_SIZE);   \
  },
    COTERIE_FOR_EACH_FUNCTION(COTERIE_ENTRY)
#undef COTERIE_ENTRY
};

}  // namespace
}  // namespace coterie::plugin

[[gnu::visibility("default")]] const Coterie_Api* GetCoterieApi() {
  return &coterie::plugin::kApi;
}
