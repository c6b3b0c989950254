// Where calls run: the class coterie.Stream, and the choice among the calling
// thread, a Stream and a CUstream.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_STREAM_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_STREAM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "clients/python/native/array.h"
#include "clients/python/native/event.h"
#include "clients/python/native/handle.h"

namespace coterie::python {

struct Stream : Handle {
  uintptr_t cuda_stream;           // 0 on "host".
  std::shared_ptr<StreamLog> log;  // Null on a GPU.
};

// Launches the calls of a Communicator or an Executor, and makes their events.
class Launcher {
 public:
  // Makes one call of the plugin. It runs without the GIL.
  using Enqueue = std::function<void(const Coterie_Launch&)>;

  // `stream` is None, a Stream or a CUstream. `tracker` is a FailureTracker.
  Launcher(nb::handle stream, nb::handle tracker, nb::handle events);

  // Gives the call's Event, which keeps the owners of `arrays`. A group passes
  // the `event` that it has handed out already. On a GPU, the caller of a
  // blocking call must still wait for the Event.
  nb::object Launch(const Enqueue& enqueue, std::span<const Array> arrays,
                    nb::handle event = {}) const;

  // Launches with no event, as a group's calls need.
  void Record(const Enqueue& enqueue) const { Run(enqueue, nullptr); }

  nb::object MakeEvent(const char* unready_reason = nullptr) const {
    return Event::Make(tracker_, is_gpu_, unready_reason);
  }

  bool blocks() const { return blocks_; }
  bool is_gpu() const { return is_gpu_; }
  uintptr_t cuda_stream() const { return cuda_stream_; }
  nb::handle tracker() const { return tracker_; }

 private:
  void Run(const Enqueue& enqueue, Coterie_Event** event) const;

  nb::object tracker_;
  bool is_gpu_;
  bool blocks_;
  nb::object stream_object_;
  const Stream* stream_ = nullptr;
  uintptr_t cuda_stream_ = 0;
  // What every call returns, if calls need no event of the plugin's.
  nb::object shared_event_;
};

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_STREAM_H_
