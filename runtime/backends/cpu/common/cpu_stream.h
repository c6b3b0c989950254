// The CPU's counterpart of a CUDA stream.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CPU_STREAM_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CPU_STREAM_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/backend/event.h"
#include "runtime/backend/stream.h"
#include "runtime/collective/batch.h"

namespace coterie::cpu {

// The interface through which a stream runs a batch.
class BatchRunner {
 public:
  virtual ~BatchRunner() = default;

  // `turn` is the batch's position in the order of this runner's launches,
  // which may be on several streams. See LaunchOrder.
  virtual absl::Status Run(const Batch& batch, uint64_t turn) = 0;
};

// Runs queued work in order, one task at a time. The stream's own thread runs a
// task unless a caller that waits for the task comes first, which saves two
// switches of threads. The thread starts when first needed, and ends after a
// second of idleness. Thread-safe.
class CpuStream final : public Stream {
  struct Queue;

 public:
  // A task's position in its stream. It may outlive the stream.
  struct Ticket {
    // Runs the stream's tasks up to this one on the calling thread. It returns
    // early if another thread is running them. It returns false if the client
    // has interrupted a task's wait, and leaves the rest to the stream.
    bool RunTasks() const;

    std::shared_ptr<Queue> queue;
    uint64_t number = 0;
  };

  CpuStream();
  ~CpuStream() override;

  // Starts the stream's thread unless it is running, so that a launch can be
  // refused if the process has no room for a thread.
  absl::Status Prepare();

  // Queues a copy of `batch` for `runner`, and sets `*event` unless `event` is
  // null. Without an event, it allocates only if the queue is longer, or the
  // batch larger, than ever before.
  Ticket Enqueue(std::shared_ptr<BatchRunner> runner, const Batch& batch,
                 uint64_t turn, std::shared_ptr<Event>* event);

  // Queues `work`, which runs in the default floating-point mode.
  void Enqueue(std::function<absl::Status()> work,
               std::shared_ptr<Event>* event = nullptr);

  int device_ordinal() const override { return 0; }
  void* cuda_stream() const override { return nullptr; }
  absl::Status AddCallback(std::function<absl::Status()> callback,
                           std::shared_ptr<Event>* event) override;
  absl::Status Synchronize(Duration timeout) override;

 private:
  const std::shared_ptr<Queue> queue_;
};

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CPU_STREAM_H_
