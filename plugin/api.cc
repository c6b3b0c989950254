// Defines GetCoterieApi, the plugin's only exported symbol, and its table of
// functions. PJRT's counterpart is GetPjrtApi.
#include <exception>
#include <new>

#include "coterie/coterie.h"
#include "plugin/adapters.h"
#include "runtime/backend/completion_queue.h"

namespace coterie::plugin {
namespace {

// The size that an argument struct had in its first release, or 0 if it has not
// grown since. The adapter of a struct that has grown must check
// COTERIE_HAS_FIELD before it touches a newer field.
template <typename Args>
constexpr size_t kSizeBeforeGrowth = 0;
template <>
constexpr size_t kSizeBeforeGrowth<Coterie_Error_GetInfo_Args> =
    COTERIE_SIZE_THROUGH(Coterie_Error_GetInfo_Args, num_ranks_at_fault);
template <>
constexpr size_t kSizeBeforeGrowth<Coterie_Client_Create_Args> =
    COTERIE_SIZE_THROUGH(Coterie_Client_Create_Args, client);
template <>
constexpr size_t kSizeBeforeGrowth<Coterie_Event_Await_Args> =
    COTERIE_SIZE_THROUGH(Coterie_Event_Await_Args, timeout_ms);
template <>
constexpr size_t kSizeBeforeGrowth<Coterie_Event_OnReady_Args> =
    COTERIE_SIZE_THROUGH(Coterie_Event_OnReady_Args, user_arg);
template <>
constexpr size_t kSizeBeforeGrowth<Coterie_Clique_GetInfo_Args> =
    COTERIE_SIZE_THROUGH(Coterie_Clique_GetInfo_Args, debug_string);
template <>
constexpr size_t kSizeBeforeGrowth<Coterie_ProgramBuilder_AddCollective_Args> =
    COTERIE_SIZE_THROUGH(Coterie_ProgramBuilder_AddCollective_Args, async_id);

// Every call enters the plugin here. This checks the struct's size, runs the
// adapter, and turns an exception into an error, so that none reaches the
// caller.
template <typename Args>
Coterie_Error* Enter(absl::Status (&adapter)(Args&), const char* type,
                     Args* args, size_t present_size) {
  const size_t first_released_size =
      kSizeBeforeGrowth<Args> != 0 ? kSizeBeforeGrowth<Args> : present_size;
  const CompletionQueue::PluginCall call;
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
