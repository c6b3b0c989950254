// Declares the adapters, and the checks and conversions that they share.
//
// An adapter implements one function of the Coterie_Api table. It checks the C
// arguments, converts them, and calls the runtime. coterie.h has each
// function's contract. api.cc has already checked that the argument struct is
// not null, and is at least as large as in its first release.
#ifndef COTERIE_PLUGIN_ADAPTERS_H_
#define COTERIE_PLUGIN_ADAPTERS_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "coterie/coterie.h"
#include "plugin/handles.h"
#include "runtime/base/deadline.h"
#include "runtime/base/status_macros.h"

namespace coterie::plugin {

#define COTERIE_DECLARE_ADAPTER(name) \
  absl::Status name(Coterie_##name##_Args& args);
COTERIE_FOR_EACH_FUNCTION(COTERIE_DECLARE_ADAPTER)
#undef COTERIE_DECLARE_ADAPTER

// Whether the caller's struct is recent enough to have `field`.
#define COTERIE_HAS_FIELD(args, field) \
  ((args).struct_size >=               \
   COTERIE_SIZE_THROUGH(std::remove_cvref_t<decltype(args)>, field))

// Returns a new error that the caller owns, or null for OK. Never throws.
Coterie_Error* ToError(const absl::Status& status);
// Returns a static error, for when a new error cannot be allocated.
Coterie_Error* OutOfMemoryError();
// Converts an error to a status, and destroys the error. Null gives OK.
absl::Status TakeError(Coterie_Error* error);

[[gnu::cold]] absl::Status NullError(const char* field);
[[gnu::cold]] absl::Status InheritedError(const char* field);
[[gnu::cold]] absl::Status ShortStructError(const char* type, size_t size,
                                            size_t least);

// A `timeout_ms` of zero means that the caller sets no limit.
absl::StatusOr<Duration> TimeoutOf(int64_t timeout_ms);

absl::Status CheckLaunchStream(const Coterie_Launch& launch);
inline absl::Status CheckLaunch(const Coterie_Launch& launch) {
  return launch.stream == nullptr ? absl::OkStatus()
                                  : CheckLaunchStream(launch);
}
// `launch` must have passed CheckLaunch.
inline LaunchTarget TargetOf(const Coterie_Launch& launch) {
  return {launch.stream != nullptr ? launch.stream->stream.get() : nullptr,
          launch.cuda_stream};
}

// Calls `action` with a place to store the launch's event, or with null if the
// caller wants no event. `owner` is the handle that the launch is made on.
template <typename Handle, typename Action>
absl::Status WithEvent(const Handle& owner, Coterie_Event** wanted,
                       Action action) {
  if (wanted == nullptr) return action(nullptr);
  // Allocate the handle first, because a launch cannot be undone.
  auto handle = std::make_unique<Coterie_Event>(owner.waiting);
  COTERIE_RETURN_IF_ERROR(action(&handle->event));
  *wanted = handle.release();
  return absl::OkStatus();
}

// These two check and convert keys. The results have no local ranks. Here and
// below, `field` is the argument's name for error messages.
absl::StatusOr<CliqueKey> KeyOf(const CliqueEnvironment& environment,
                                const std::string& field,
                                const Coterie_CliqueKey* key);
absl::StatusOr<std::vector<CliqueKey>> KeysOf(
    const CliqueEnvironment& environment, const std::string& field,
    const Coterie_CliqueKey* const* keys, size_t num_keys);

// Writes a new handle to `outputs` for each of `cliques`, or null for a null
// clique.
void HandOut(const std::vector<std::shared_ptr<Clique>>& cliques,
             Coterie_Clique** outputs);

// Refuses a `count` above `limit`. Use it for a list whose length no other
// argument bounds.
absl::Status CheckCount(const std::string& field, size_t count,
                        size_t limit = kMaxCliqueSize);

inline MemoryRange RangeOf(const Coterie_Buffer& buffer) {
  return {static_cast<std::byte*>(buffer.data), buffer.size};
}

// The result points into `argument`.
Coterie_KernelArgument ToC(const KernelArgument& argument);

template <typename Struct>
absl::Status CheckStruct(const char* field, const char* type,
                         const Struct* given, size_t first_released_size) {
  if (given == nullptr) return NullError(field);
  if (given->struct_size >= first_released_size) return absl::OkStatus();
  return ShortStructError(type, given->struct_size, first_released_size);
}

// Refuses a null handle, and a handle that was inherited through a fork.
template <typename Handle>
[[gnu::always_inline]] inline absl::Status CheckHandle(const char* field,
                                                       const Handle* handle) {
  if (handle == nullptr) return NullError(field);
  return handle->origin.IsInherited() ? InheritedError(field)
                                      : absl::OkStatus();
}

// Returns a C array as a span. Only an empty array may be null.
template <typename T>
absl::StatusOr<absl::Span<const T>> CheckList(const char* field, const T* data,
                                              size_t size) {
  if (data == nullptr && size != 0) return NullError(field);
  return absl::Span<const T>(data, size);
}

// The same, for a list of at most `limit` entries.
template <typename T>
absl::StatusOr<absl::Span<const T>> CheckList(const char* field, const T* data,
                                              size_t size, size_t limit) {
  if (size <= limit) return CheckList(field, data, size);
  return CheckCount(std::string("the number of ") + field, size, limit);
}

// A forked child leaks an inherited handle, whose state belongs to its parent.
template <typename Handle>
absl::Status DestroyHandle(Handle* handle) {
  if (handle != nullptr && !handle->origin.IsInherited()) delete handle;
  return absl::OkStatus();
}

}  // namespace coterie::plugin

#endif  // COTERIE_PLUGIN_ADAPTERS_H_
