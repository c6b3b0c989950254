// The queue of a CpuStream, and the threads that empty it.
#include "runtime/backends/cpu/common/cpu_stream.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/backends/cpu/common/float_mode.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu {
namespace {

class TaskEvent final : public SettableEvent {
 public:
  absl::Status Wait(const WaitOptions& options) override {
    if (options.may_run_work && !ticket.RunTasks() && !is_ready())
      return WaitCallback::InterruptedError();
    return SettableEvent::Wait(options);
  }

  CpuStream::Ticket ticket;
};

}  // namespace

// Waking a thread costs more than a short collective does. So while callers run
// their own tasks, Enqueue wakes nobody. The stream's thread then polls, and
// takes only the tasks that no caller has come for.
struct CpuStream::Queue : std::enable_shared_from_this<Queue> {
  using Lock = std::unique_lock<std::mutex>;

  struct Task {
    std::shared_ptr<BatchRunner> runner;
    Batch batch;
    uint64_t turn = 0;
    std::shared_ptr<SettableEvent> event;
    Clock::time_point reserved_until;  // For a caller that may come to run it.
  };

  static constexpr size_t kUsualLength = 64;
  // A poll interrupts whichever thread has the core, so polls grow rarer for as
  // long as they find nothing to do. Linux adds up to 50 us to each sleep.
  static constexpr Duration kShortestPoll = std::chrono::microseconds(40);
  static constexpr Duration kLongestPoll = std::chrono::microseconds(5120);
  static constexpr Duration kReservation = std::chrono::microseconds(30);

  uint64_t num_enqueued() const { return num_finished + waiting.size(); }
  bool CanRun() const { return !is_running && !waiting.empty(); }

  absl::Status StartWorker() {
    if (has_worker) return absl::OkStatus();
    COTERIE_RETURN_IF_ERROR(StartThread(
        "coterie-stream", [self = shared_from_this()] { self->Work(); }));
    has_worker = true;
    return absl::OkStatus();
  }

  void Work() {
    Lock lock(mutex);
    Duration poll_period = kShortestPoll;
    for (uint64_t num_seen = 0; !is_closed || !waiting.empty();) {
      const bool is_awaited = num_finished < last_awaited;
      if (CanRun() &&
          (is_awaited || waiting.front().reserved_until <= Clock::now())) {
        if (!is_awaited) expects_caller = false;
        RunNext(lock);
      } else if (CanRun() || (expects_caller && num_seen != num_enqueued())) {
        num_seen = num_enqueued();
        lock.unlock();
        std::this_thread::sleep_for(poll_period);
        poll_period = std::min(2 * poll_period, kLongestPoll);
        lock.lock();
      } else {
        poll_period = kShortestPoll;
        const uint64_t num_before = num_enqueued();
        const std::cv_status woken =
            changed.wait_for(lock, kIdleThreadLifetime);
        if (woken == std::cv_status::timeout && num_finished == num_before &&
            waiting.empty())
          break;
      }
    }
    has_worker = false;
  }

  void RunNext(Lock& lock) {
    Task& task = waiting.front();
    is_running = true;
    lock.unlock();
    const absl::Status status =
        std::exchange(task.runner, nullptr)->Run(task.batch, task.turn);
    if (task.event != nullptr) std::exchange(task.event, nullptr)->Set(status);
    lock.lock();
    is_running = false;
    spare.splice(spare.begin(), waiting, waiting.begin());
    ++num_finished;
    has_progressed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;  // Only the stream's thread waits on it.
  std::condition_variable has_progressed;
  // A finished task moves to `spare` and keeps its memory, so that a warm
  // launch allocates nothing.
  std::list<Task> waiting;
  std::list<Task> spare{kUsualLength};
  uint64_t num_finished = 0;
  uint64_t last_awaited = 0;  // The last task that a caller has come to run.
  bool is_running = false;    // Whether some thread is in the first task.
  // True while callers run their own tasks, so Enqueue need not wake the
  // stream's thread.
  bool expects_caller = false;
  bool is_closed = false;
  std::atomic<bool> has_worker = false;  // Written under `mutex`.
};

bool CpuStream::Ticket::RunTasks() const {
  const uint64_t num_interrupts = WaitCallback::num_interrupts();
  bool is_interrupted = false;
  Queue::Lock lock(queue->mutex);
  queue->expects_caller = true;
  queue->last_awaited = std::max(queue->last_awaited, number);
  while (queue->num_finished < number && queue->CanRun() && !is_interrupted) {
    queue->RunNext(lock);
    is_interrupted = WaitCallback::num_interrupts() != num_interrupts;
  }
  if (queue->CanRun() || queue->is_closed) queue->changed.notify_one();
  return !is_interrupted;
}

CpuStream::CpuStream() : queue_(std::make_shared<Queue>()) {}

CpuStream::~CpuStream() {
  const std::scoped_lock lock(queue_->mutex);
  queue_->is_closed = true;
  queue_->changed.notify_one();
}

absl::Status CpuStream::Prepare() {
  if (queue_->has_worker) return absl::OkStatus();
  const std::scoped_lock lock(queue_->mutex);
  return queue_->StartWorker();
}

CpuStream::Ticket CpuStream::Enqueue(std::shared_ptr<BatchRunner> runner,
                                     const Batch& batch, uint64_t turn,
                                     std::shared_ptr<Event>* event) {
  auto done = event != nullptr ? std::make_shared<TaskEvent>() : nullptr;
  Queue& queue = *queue_;
  Queue::Lock lock(queue.mutex);
  if (queue.spare.empty()) queue.spare.emplace_back();
  Queue::Task& task = queue.spare.front();
  task.batch = batch;
  Ticket ticket = {queue_, queue.num_enqueued() + 1};
  if (done != nullptr) {
    done->ticket = ticket;
    *event = done;
  }
  task.runner = std::move(runner);
  task.turn = turn;
  task.event = std::move(done);
  task.reserved_until = queue.expects_caller
                            ? Clock::now() + Queue::kReservation
                            : Clock::time_point();
  queue.waiting.splice(queue.waiting.end(), queue.spare, queue.spare.begin());
  // The thread may have ended since Prepare. If no other can start, the task
  // runs here, since it can no longer be refused.
  if (!queue.StartWorker().ok()) {
    while (queue.CanRun()) queue.RunNext(lock);
  }
  lock.unlock();
  queue.changed.notify_one();
  return ticket;
}

void CpuStream::Enqueue(std::function<absl::Status()> work,
                        std::shared_ptr<Event>* event) {
  struct Runner final : BatchRunner {
    absl::Status Run(const Batch& /*batch*/, uint64_t /*turn*/) override {
      const ScopedDefaultFloatMode float_mode;
      return work();
    }
    std::function<absl::Status()> work;
  };
  static const Batch& nothing = *new Batch;
  auto runner = std::make_shared<Runner>();
  runner->work = std::move(work);
  Enqueue(std::move(runner), nothing, 0, event);
}

absl::Status CpuStream::AddCallback(std::function<absl::Status()> callback,
                                    std::shared_ptr<Event>* event) {
  COTERIE_RETURN_IF_ERROR(Prepare());
  Enqueue(std::move(callback), event);
  return absl::OkStatus();
}

absl::Status CpuStream::Synchronize(Duration timeout) {
  Queue::Lock lock(queue_->mutex);
  const uint64_t goal = queue_->num_enqueued();
  const bool is_done = queue_->has_progressed.wait_for(
      lock, timeout, [&] { return queue_->num_finished >= goal; });
  return is_done ? absl::OkStatus() : StillBusyError(timeout);
}

}  // namespace coterie::cpu
