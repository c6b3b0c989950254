// The adapters of Coterie_Stream.
#include <utility>

#include "plugin/adapters.h"

namespace coterie::plugin {

absl::Status Stream_Create(Coterie_Stream_Create_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("client", args.client));
  COTERIE_ASSIGN_OR_RETURN(
      auto stream, args.client->client.CreateStream(args.device_ordinal));
  args.stream = new Coterie_Stream{std::move(stream),
                                   args.client->client.environment().waiting};
  return absl::OkStatus();
}

absl::Status Stream_Destroy(Coterie_Stream_Destroy_Args& args) {
  return DestroyHandle(args.stream);
}

absl::Status Stream_GetInfo(Coterie_Stream_GetInfo_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("stream", args.stream));
  args.device_ordinal = args.stream->stream->device_ordinal();
  args.cuda_stream = args.stream->stream->cuda_stream();
  return absl::OkStatus();
}

absl::Status Stream_Synchronize(Coterie_Stream_Synchronize_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("stream", args.stream));
  COTERIE_ASSIGN_OR_RETURN(const Duration timeout, TimeoutOf(args.timeout_ms));
  absl::Status status;
  if (!args.stream->waiting->on_wait.WaitInParts(timeout, [&](Duration part) {
        status = args.stream->stream->Synchronize(part);
        return !absl::IsDeadlineExceeded(status);
      }))
    return WaitCallback::InterruptedError();
  return absl::IsDeadlineExceeded(status) ? Stream::StillBusyError(timeout)
                                          : status;
}

absl::Status Stream_AddCallback(Coterie_Stream_AddCallback_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("stream", args.stream));
  if (args.callback == nullptr) return NullError("callback");
  const auto run = [callback = args.callback, user_arg = args.user_arg] {
    return TakeError(callback(user_arg));
  };
  return WithEvent(*args.stream, args.event,
                   [&](std::shared_ptr<Event>* event) {
                     return args.stream->stream->AddCallback(run, event);
                   });
}

}  // namespace coterie::plugin
