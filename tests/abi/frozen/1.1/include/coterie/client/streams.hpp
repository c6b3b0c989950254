// Part of coterie/coterie.hpp: streams, events, and where a call runs.
#ifndef COTERIE_CLIENT_STREAMS_HPP_
#define COTERIE_CLIENT_STREAMS_HPP_

#include <chrono>

#include "coterie/client/handles.hpp"
#include "coterie/client/table.hpp"
#include "coterie/client/version.hpp"
#include "coterie/coterie.h"

// What cudaStream_t and CUstream point to.
struct CUstream_st;

namespace coterie::client {
inline namespace COTERIE_INTERNAL_VERSION {

// Creates a stream, which runs calls in order and asynchronously. Ranks that
// wait for each other need a stream each.
inline Stream MakeStream(const Client& client, int device_ordinal = 0) {
  Coterie_Stream_Create_Args args{};
  args.client = client.get();
  args.device_ordinal = device_ordinal;
  return Stream(Stream_Create(args).stream);
}

// Waits until the work on the stream so far has ended. It does not throw that
// work's failure: Await and CheckHealth do.
inline void Synchronize(const Stream& stream) {
  Coterie_Stream_Synchronize_Args args{};
  args.stream = stream.get();
  Stream_Synchronize(args);
}

// Waits for the event's work, and throws its failure. If a `timeout` passes
// first, it throws DEADLINE_EXCEEDED, and the work goes on. With a zero
// `timeout`, only the work's own deadline ends the wait.
inline void Await(const Event& event, std::chrono::milliseconds timeout = {}) {
  Coterie_Event_Await_Args args{};
  args.event = event.get();
  args.timeout_ms = timeout.count();
  Event_Await(args);
}

// Where a call runs, and whether it gives an event. If `event` is set, a call
// that is accepted puts an event there, which becomes ready when the call's
// work has finished.
class Launch {
 public:
  // On the calling thread on "host", and on CUDA's legacy default stream
  // elsewhere.
  Launch() = default;

  // On a stream from MakeStream.
  // NOLINTNEXTLINE(google-explicit-constructor)
  Launch(const Stream& stream, Event* event = nullptr) : event_(event) {
    launch_.stream = stream.get();
  }

  // On the caller's own cudaStream_t or CUstream.
  // NOLINTNEXTLINE(google-explicit-constructor)
  Launch(::CUstream_st* cuda_stream, Event* event = nullptr) : event_(event) {
    launch_.cuda_stream = cuda_stream;
  }

  // As the C struct says.
  // NOLINTNEXTLINE(google-explicit-constructor)
  Launch(const Coterie_Launch& launch) : launch_(launch) {}

  // Sets the field `launch` of `args`, and passes `args` to `call`, which is a
  // function of the table such as Communicator_Permute.
  template <typename Args>
  void Run(Args (*call)(Args), Args args) const {
    Coterie_Event* made = nullptr;
    args.launch = launch_;
    if (event_ != nullptr) args.launch.event = &made;
    call(args);
    if (event_ != nullptr) event_->reset(made);
  }

 private:
  Coterie_Launch launch_{};
  Event* event_ = nullptr;
};

}  // namespace COTERIE_INTERNAL_VERSION
}  // namespace coterie::client

#endif  // COTERIE_CLIENT_STREAMS_HPP_
