// The adapters of Coterie_Event.
#include "plugin/adapters.h"
#include "runtime/base/per_process.h"

namespace coterie::plugin {

absl::Status Event_Destroy(Coterie_Event_Destroy_Args& args) {
  return DestroyHandle(args.event);
}

absl::Status Event_IsReady(Coterie_Event_IsReady_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("event", args.event));
  args.is_ready = args.event->event->Await(Duration::zero()).has_value();
  return absl::OkStatus();
}

absl::Status Event_Await(Coterie_Event_Await_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("event", args.event));
  COTERIE_ASSIGN_OR_RETURN(const Duration timeout, TimeoutOf(args.timeout_ms));
  const bool may_run_work = COTERIE_HAS_FIELD(args, may_run_work) &&
                            args.may_run_work && args.timeout_ms == 0;
  return args.event->event->Wait(
      {timeout, may_run_work, args.event->waiting->on_wait});
}

absl::Status Event_OnReady(Coterie_Event_OnReady_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("event", args.event));
  if (args.callback == nullptr) return NullError("callback");
  // Copy the pointer, because the callback may destroy the handle.
  const std::shared_ptr<Event> event = args.event->event;
  const auto prepare = [callback = args.callback,
                        user_arg = args.user_arg](const absl::Status& status) {
    return [=, error = ToError(status)] { callback(error, user_arg); };
  };
  if (COTERIE_HAS_FIELD(args, may_wait) && args.may_wait) {
    return event->Then(
        [prepare, waiting = args.event->waiting](const absl::Status& status) {
          waiting->completions.Post(prepare(status));
        });
  }
  if (const auto status = event->Await(Duration::zero())) {
    prepare (*status)();
    return absl::OkStatus();
  }
  return event->OnReady([prepare](const absl::Status& status) {
    // A client's thread that finishes the work, inside some other call, may
    // hold a lock that the callback needs.
    if (IsBackgroundThread()) return prepare(status)();
    PerProcess<CompletionQueue>().Post(prepare(status));
  });
}

absl::Status Event_GetSource(Coterie_Event_GetSource_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("event", args.event));
  COTERIE_ASSIGN_OR_RETURN(args.source, args.event->event->Source());
  return absl::OkStatus();
}

}  // namespace coterie::plugin
