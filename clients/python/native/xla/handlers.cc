// The handlers that coterie/jax/_runtime.py registers with XLA.
#include <nanobind/stl/map.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "clients/python/native/gil.h"
#include "clients/python/native/module.h"
#include "clients/python/native/xla/call.h"
#include "clients/python/native/xla/communicators.h"
#include "clients/python/native/xla/device_threads.h"

namespace coterie::python {
namespace {

// Never destroyed, since XLA's threads may outlive main.
struct Platforms {
  static Platforms& Get() {
    static auto* const platforms = new Platforms;
    return *platforms;
  }

  std::shared_ptr<Communicators> Find(bool is_gpu) {
    const std::scoped_lock lock(mutex);
    return communicators[is_gpu ? 1 : 0];
  }

  std::mutex mutex;
  // The CPU platform's, and then the GPU platform's.
  std::array<std::shared_ptr<Communicators>, 2> communicators;
  DeviceThreads cpu_threads;
  std::atomic<uint64_t> num_calls = 0;
};

template <typename Work>
xla::Error* XlaErrorOf(const xla::Api& api, const Work& work) noexcept {
  const auto make = [&](Coterie_Code code, const char* message) {
    xla::NewError error = {{sizeof error}, message, code};
    return api.make_error(&error);
  };
  try {
    return work();
  } catch (const client::Error& error) {
    return make(error.code(), error.what());
  } catch (const std::exception& error) {
    return make(COTERIE_CODE_INTERNAL, error.what());
  }
}

template <typename Work>
xla::Error* RunOnDeviceThread(xla::CallFrame& frame, int32_t ordinal,
                              int64_t communication_id, Work work) {
  xla::FutureArgs promise = {{sizeof promise}};
  if (xla::Error* error = frame.api->make_future(&promise)) return error;
  Platforms::Get().cpu_threads.Post(
      ordinal, communication_id,
      [api = frame.api, promise, work = std::move(work)]() mutable {
        promise.error = XlaErrorOf(*api, work);
        (promise.error == nullptr ? api->fulfil_future
                                  : api->fail_future)(&promise);
      });
  frame.future = promise.future;
  return nullptr;
}

xla::Error* ExecuteXlaCall(xla::CallFrame& frame, bool is_gpu) {
  auto communicators = Platforms::Get().Find(is_gpu);
  if (communicators == nullptr)
    throw client::Error(COTERIE_CODE_FAILED_PRECONDITION,
                        "call coterie.jax.initialize first");
  xla::Query<int32_t> ordinal = {{sizeof ordinal}, frame.context};
  if (xla::Error* error = frame.api->get_device_ordinal(&ordinal)) return error;
  xla::Query<void*> stream = {{sizeof stream}, frame.context};
  if (xla::Error* error = is_gpu ? frame.api->get_stream(&stream) : nullptr)
    return error;

  XlaCall call(frame);
  xla::Query<int64_t> run_id = {{sizeof run_id}, frame.context};
  if (xla::Error* error =
          call.program() ? frame.api->get_run_id(&run_id) : nullptr)
    return error;
  const bool runs_here = is_gpu || call.may_block();
  const int64_t communication_id = call.communication_id();
  auto work = [communicators = std::move(communicators), call = std::move(call),
               ordinal, run_id, stream]() -> xla::Error* {
    Platforms::Get().num_calls.fetch_add(1, std::memory_order_relaxed);
    communicators->Launch(call, ordinal.answer,
                          static_cast<uint32_t>(run_id.answer), stream.answer);
    return nullptr;
  };
  return runs_here ? work()
                   : RunOnDeviceThread(frame, ordinal.answer, communication_id,
                                       std::move(work));
}

template <bool kIsGpu>
xla::Error* HandleXlaCall(xla::CallFrame* frame) noexcept {
  const auto* request =
      static_cast<const xla::MetadataRequest*>(frame->head.extension);
  if (request != nullptr && request->type == xla::MetadataRequest::kType) {
    // XLA refuses a handler that is newer than itself, or much older.
    const int minor =
        frame->api == nullptr
            ? xla::kOldestMinorVersion
            : std::min(frame->api->version.minor, xla::kNewestMinorVersion);
    request->metadata->version = {
        {sizeof(xla::Version)}, xla::kMajorVersion, minor};
    request->metadata->traits = 0;
    return nullptr;
  }
  return XlaErrorOf(*frame->api,
                    [&] { return ExecuteXlaCall(*frame, kIsGpu); });
}

void SetXlaClient(bool is_gpu, uintptr_t client,
                  std::map<int32_t, int64_t> devices_by_ordinal) {
  auto replaced = std::make_shared<Communicators>(
      std::bit_cast<Coterie_Client*>(client), is_gpu,
      Platforms::Get().num_calls == 0, std::move(devices_by_ordinal));
  const std::scoped_lock lock(Platforms::Get().mutex);
  replaced.swap(Platforms::Get().communicators[is_gpu ? 1 : 0]);
}

}  // namespace

void DefineXla(nb::module_& module) {
  nb::module_ submodule = module.def_submodule("xla");
  submodule.attr("cpu_handler") =
      nb::capsule(reinterpret_cast<void*>(&HandleXlaCall<false>));
  submodule.attr("gpu_handler") =
      nb::capsule(reinterpret_cast<void*>(&HandleXlaCall<true>));
  submodule.def(
      "set_client", [](bool is_gpu, uintptr_t client,
                       const std::map<int32_t, int64_t>& devices_by_ordinal) {
        WithoutGil([&] { SetXlaClient(is_gpu, client, devices_by_ordinal); });
      });
  submodule.def("check_health", [](bool is_gpu) {
    WithoutGil([&] {
      if (const auto communicators = Platforms::Get().Find(is_gpu))
        communicators->CheckHealth();
    });
  });
  submodule.def("num_calls", [] { return Platforms::Get().num_calls.load(); });
}

}  // namespace coterie::python
