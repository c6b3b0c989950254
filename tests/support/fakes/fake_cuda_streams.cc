// Streams, events and their capture. A stream is a thread with a queue.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/fakes/cpu_grid.h"
#include "tests/support/fakes/fake_cuda.h"
#include "tests/support/fakes/fake_cuda_graphs.h"

using coterie::fake::CpuGrid;
using coterie::fake::CurrentContext;
using coterie::fake::Enqueue;
using coterie::fake::Task;

namespace {

std::atomic<uint64_t> next_id = 1;
std::atomic<int> num_global_captures = 0;
std::atomic<int> num_unfinished_tasks = 0;
thread_local int num_own_captures = 0;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

// Whether no graph capture forbids this thread to query or wait.
bool MayQuery() {
  return thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
         (num_own_captures == 0 &&
          (thread_mode != CU_STREAM_CAPTURE_MODE_GLOBAL ||
           num_global_captures == 0));
}

struct Queue {
  void Work() {
    CpuGrid grid;
    std::unique_lock lock(mutex);
    while (true) {
      has_news.wait(lock, [&] { return is_closed || !tasks.empty(); });
      if (tasks.empty()) return;
      Task task = std::move(tasks.front());
      lock.unlock();
      std::exchange(task, nullptr)(grid);
      --num_unfinished_tasks;
      lock.lock();
      tasks.pop_front();
    }
  }

  bool IsIdle() {
    const std::scoped_lock lock(mutex);
    return tasks.empty();
  }

  std::mutex mutex;
  std::condition_variable has_news;
  std::deque<Task> tasks;  // Each keeps its place until it has ended.
  bool is_closed = false;
};

// Streams join a capture by waiting for one of its events.
struct Capture {
  uint64_t id = next_id++;
  CUstreamCaptureMode mode;
  CUgraph graph = new CUgraph_st;  // Null once the capture has ended.
};

}  // namespace

struct CUstream_st {
  CUstream_st() {
    std::thread([shared = queue] { shared->Work(); }).detach();
  }
  ~CUstream_st() {
    const std::scoped_lock lock(queue->mutex);
    queue->is_closed = true;
    queue->has_news.notify_one();
  }

  CUgraph graph() const {
    return capture != nullptr ? capture->graph : nullptr;
  }

  uint64_t id = next_id++;
  CUcontext context = CurrentContext();
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> last_nodes;  // Of the capture.
};

struct CUevent_st {
  CUcontext context = CurrentContext();
  std::mutex mutex;
  std::shared_future<void> passed;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> last_nodes;
};

namespace {

CUstream_st& Resolve(CUstream stream) {
  const bool is_per_thread = stream == CU_STREAM_PER_THREAD;
  if (stream != nullptr && stream != CU_STREAM_LEGACY && !is_per_thread)
    return *stream;
  static auto& mutex = *new std::mutex;
  static auto& default_streams =
      *new std::map<std::pair<CUcontext, std::thread::id>, CUstream_st>;
  const std::scoped_lock lock(mutex);
  return default_streams[{CurrentContext(), is_per_thread
                                                ? std::this_thread::get_id()
                                                : std::thread::id()}];
}

std::shared_future<void> Mark(CUstream stream) {
  const auto passed = std::make_shared<std::promise<void>>();
  std::shared_future<void> future = passed->get_future();
  Enqueue(stream, [passed](CpuGrid&) { passed->set_value(); });
  return future;
}

}  // namespace

CUresult coterie::fake::Enqueue(CUstream stream, Task task) {
  if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  CUstream_st& resolved = Resolve(stream);
  if (resolved.context != CurrentContext()) return CUDA_ERROR_INVALID_HANDLE;
  if (CUgraph graph = resolved.graph()) {
    resolved.last_nodes = {
        &graph->nodes.emplace_back(std::move(task), resolved.last_nodes)};
    return CUDA_SUCCESS;
  }
  ++num_unfinished_tasks;
  const std::scoped_lock lock(resolved.queue->mutex);
  resolved.queue->tasks.push_back(std::move(task));
  resolved.queue->has_news.notify_one();
  return CUDA_SUCCESS;
}

void coterie::fake::AwaitTurnToFree() {
  if (std::getenv("FAKE_CUDA_BLOCKING_FREE") == nullptr) return;
  while (num_unfinished_tasks > 0)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *stream = new CUstream_st;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  *id = Resolve(stream).id;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetDevice(CUstream stream, CUdevice* device) {
  if (Resolve(stream).graph() != nullptr)
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  *device = coterie::fake::DeviceOf(Resolve(stream).context);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  if (Resolve(stream).graph() != nullptr)
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (Resolve(stream).context != CurrentContext())
    return CUDA_ERROR_INVALID_HANDLE;
  if (!Resolve(stream).queue->IsIdle()) Mark(stream).wait();
  return CUDA_SUCCESS;
}

Task coterie::fake::AwaitTask(CUevent event) {
  const std::scoped_lock lock(event->mutex);
  return [passed = event->passed](CpuGrid&) {
    if (passed.valid()) passed.wait();
  };
}

Task coterie::fake::RecordTask(CUevent event) {
  const auto passed = std::make_shared<std::promise<void>>();
  const std::scoped_lock lock(event->mutex);
  event->passed = passed->get_future();
  return [passed](CpuGrid&) { passed->set_value(); };
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  if (flags == CU_EVENT_WAIT_EXTERNAL) {
    if (Resolve(stream).graph() == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
    const CUresult result = Enqueue(stream, nullptr);
    Resolve(stream).last_nodes[0]->awaited_event = event;
    return result;
  }
  const std::scoped_lock lock(event->mutex);
  if (event->capture != nullptr) {
    if (event->capture->graph == nullptr) return CUDA_ERROR_CAPTURED_EVENT;
    CUstream_st& joiner = Resolve(stream);
    if (std::exchange(joiner.capture, event->capture) != event->capture)
      joiner.last_nodes.clear();
    for (CUgraphNode node : event->last_nodes) {
      if (std::ranges::count(joiner.last_nodes, node) == 0)
        joiner.last_nodes.push_back(node);
    }
    return CUDA_SUCCESS;
  }
  if (!event->passed.valid()) return CUDA_SUCCESS;
  if (Resolve(stream).graph() != nullptr)
    return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  return Enqueue(stream, [passed = event->passed](CpuGrid&) { passed.wait(); });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  coterie::fake::AwaitTurnToFree();
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const CUstream_st& resolved = Resolve(stream);
  if (resolved.context != event->context) return CUDA_ERROR_INVALID_HANDLE;
  const std::scoped_lock lock(event->mutex);
  event->capture = resolved.graph() != nullptr ? resolved.capture : nullptr;
  event->last_nodes = resolved.last_nodes;
  if (event->capture == nullptr) event->passed = Mark(stream);
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  if (!MayQuery()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  const std::scoped_lock lock(event->mutex);
  if (event->capture != nullptr) return CUDA_ERROR_CAPTURED_EVENT;
  const bool is_ready = !event->passed.valid() ||
                        event->passed.wait_for(std::chrono::seconds(0)) ==
                            std::future_status::ready;
  return is_ready ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  if (stream == nullptr || stream->graph() != nullptr)
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  stream->capture = std::make_shared<Capture>(Capture{.mode = mode});
  stream->last_nodes.clear();
  num_own_captures += mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  num_global_captures += mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  if (stream->graph() == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  num_own_captures -= stream->capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  num_global_captures -= stream->capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  *graph = std::exchange(stream->capture->graph, nullptr);
  return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* nodes,
                                           const CUgraphEdgeData* /*edges*/,
                                           size_t count, unsigned flags) {
  CUstream_st& resolved = Resolve(stream);
  if (resolved.graph() == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) resolved.last_nodes.clear();
  resolved.last_nodes.insert(resolved.last_nodes.end(), nodes, nodes + count);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status,
                                cuuint64_t* id, CUgraph* graph,
                                const CUgraphNode** dependencies,
                                const CUgraphEdgeData** /*edges*/,
                                size_t* num_dependencies) {
  const CUstream_st& resolved = Resolve(stream);
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (resolved.graph() == nullptr) return CUDA_SUCCESS;
  *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (id != nullptr) *id = resolved.capture->id;
  if (graph != nullptr) *graph = resolved.graph();
  if (dependencies != nullptr) *dependencies = resolved.last_nodes.data();
  if (num_dependencies != nullptr)
    *num_dependencies = resolved.last_nodes.size();
  return CUDA_SUCCESS;
}
