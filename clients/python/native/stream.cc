// Binds Stream and Launcher.
#include "clients/python/native/stream.h"

#include <tuple>
#include <utility>

#include "clients/python/native/module.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

void InitStream(Stream* self, const Handle& client, nb::handle device_ordinal) {
  Coterie_Stream* stream =
      CallPlugin(client::Stream_Create,
                 {.client = client.Pin<client::Client>().address,
                  .device_ordinal = Integer<int32_t>(device_ordinal)})
          .stream;
  Handle handle(Resource::Adopt<client::Stream>(stream));
  const auto cuda_stream = reinterpret_cast<uintptr_t>(
      client::Stream_GetInfo({.stream = stream}).cuda_stream);
  new (self) Stream{std::move(handle), cuda_stream,
                    cuda_stream == 0 ? std::make_shared<StreamLog>() : nullptr};
}

struct StreamCallback {
  nb::object function;
  std::shared_ptr<Work> work;
};

// Once Python is exiting, the callback is leaked.
Coterie_Error* RunOnStream(void* user_arg) {
  const auto run = [user_arg] {
    const std::unique_ptr<StreamCallback> callback(
        static_cast<StreamCallback*>(user_arg));
    try {
      CallPython(callback->function);
    } catch (const nb::python_error& error) {
      callback->work->SetException(error.value());
      throw;
    }
  };
  return RunCallback(run, ThreadState::kKeep);
}

nb::object AddCallback(const Stream& stream, nb::callable function) {
  nb::object event = Event::Make(nb::none(), /*is_gpu=*/false);
  auto callback = std::make_unique<StreamCallback>(
      StreamCallback{std::move(function), Event::Of(event).work});
  Coterie_Event* made = nullptr;
  CallPlugin(client::Stream_AddCallback,
             {.stream = stream.Pin<client::Stream>().address,
              .callback = &RunOnStream,
              .user_arg = callback.get(),
              .event = &made});
  std::ignore = callback.release();
  Event::Of(event).Start(made, stream.log);
  return event;
}

}  // namespace

Launcher::Launcher(nb::handle stream, nb::handle tracker, nb::handle events)
    : tracker_(nb::borrow(tracker)),
      is_gpu_(IsTrue(tracker.attr("is_gpu"))),
      blocks_(stream.is_none()) {
  if (nb::isinstance<Stream>(stream)) {
    stream_object_ = nb::borrow(stream);
    stream_ = &nb::cast<const Stream&>(stream);
    cuda_stream_ = stream_->cuda_stream;
  } else if (!blocks_) {
    if (!is_gpu_)
      Refuse(R"(the backend "host" takes a coterie.Stream, not a CUDA stream)");
    cuda_stream_ = Integer<uintptr_t>(stream);
  }
  // On the CPU, a call without a stream has finished when it returns.
  if (blocks_ && !is_gpu_) shared_event_ = MakeEvent();
  if (!blocks_ && is_gpu_ && !IsTrue(events))
    shared_event_ = MakeEvent("the call was made with events=False");
}

nb::object Launcher::Launch(const Enqueue& enqueue,
                            std::span<const Array> arrays,
                            nb::handle event) const {
  if (shared_event_.is_valid()) {
    Run(enqueue, nullptr);
    if (event.is_valid()) {
      Event::Of(event).unready_reason = Event::Of(shared_event_).unready_reason;
      Event::Of(event).work->Abandon();
    }
    return shared_event_;
  }
  nb::object result = event.is_valid() ? nb::borrow(event) : MakeEvent();
  for (const Array& array : arrays) Event::Of(result).work->Keep(array.owner);
  Coterie_Event* made = nullptr;
  Run(enqueue, &made);
  Event::Of(result).Start(made, stream_ == nullptr ? nullptr : stream_->log);
  return result;
}

void Launcher::Run(const Enqueue& enqueue, Coterie_Event** event) const {
  Pinned<client::Stream> stream;
  Coterie_Launch launch = {.event = event};
  if (stream_ != nullptr) {
    stream = stream_->Pin<client::Stream>();
    launch.stream = stream.address;
  } else {
    launch.cuda_stream = reinterpret_cast<void*>(cuda_stream_);
  }
  const auto call = [&] { enqueue(launch); };
  if (blocks_ && !is_gpu_) {
    Interruptibly(call);
  } else {
    WithoutGil(call);
  }
}

void DefineStream(nb::module_& module) {
  using nb::arg;
  nb::class_<Stream, Handle>(module, "Stream", nb::is_weak_referenceable(),
                             "Runs calls in order, asynchronously: on a thread "
                             "of its own, or as a CUDA stream.")
      .def("__init__", &InitStream, arg("client"), nb::kw_only(),
           arg("device_ordinal") = 0)
      .def("add_callback", &AddCallback, arg("function"),
           R"(On "host", runs `function()` in the stream's order. A wait for )"
           "the Event raises the function's own exception.")
      .def_ro("cuda_stream", &Stream::cuda_stream,
              R"(The CUstream, or 0 on "host".)");

  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<nb::handle, nb::handle, nb::handle>(), arg("stream").none(),
           arg("tracker"), arg("events").none())
      .def_prop_ro("cuda_stream", &Launcher::cuda_stream);
}

}  // namespace coterie::python
