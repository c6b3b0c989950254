// Allocates a device's buffers, and runs the program to check and time it.
#include "clients/cli/program/device_run.h"

#include <chrono>
#include <cmath>
#include <exception>
#include <set>
#include <stdexcept>
#include <string_view>

#include "clients/cli/support/median.h"

namespace coterie::cli {
namespace {

using Clock = std::chrono::steady_clock;

// NCCL's symmetric memory windows need this alignment.
constexpr uint64_t kAlignment = 4096;

uint64_t PaddedSize(uint64_t size) {
  return (size + kAlignment - 1) / kAlignment * kAlignment;
}

double MicrosecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start)
      .count();
}

// The command does not have the framework's callbacks, so each call thunk gets
// a callback that does nothing.
std::vector<Coterie_Callback> IdleCallbacksOf(const proto::Program& program) {
  std::set<std::string_view> names;
  std::vector<Coterie_Callback> callbacks;
  for (const proto::Thunk& thunk : program.thunks()) {
    if (!thunk.has_call() || !names.insert(thunk.call().name()).second)
      continue;
    callbacks.push_back({thunk.call().name().c_str(),
                         [](Coterie_Callback_Args* /*args*/) -> Coterie_Error* {
                           return nullptr;
                         }});
  }
  return callbacks;
}

}  // namespace

double BytesPerDevice(const proto::Program& program) {
  double total = 0;
  for (const uint64_t size : program.allocation_sizes())
    total += std::ceil(static_cast<double>(size) / kAlignment) * kAlignment;
  return total;
}

DeviceRun::DeviceRun(const client::Client& client, const ProgramFile& file,
                     size_t position)
    : file_(file) {
  const auto machine = client::Client_GetInfo({.client = client.get()});
  const auto program = client::Program_GetInfo({.program = file.program.get()});
  const int ordinal = static_cast<int>(position % machine.num_devices);
  device_id_ = program.devices[position];
  device_ = client::MakeDevice(machine.backend, ordinal);
  side_stream_ = client::MakeStream(client, ordinal);
  Allocate(client, ordinal);
  const std::vector<Coterie_Callback> callbacks = IdleCallbacksOf(file.message);
  executor_.reset(client::Executor_Create(
                      {.client = client.get(),
                       .program = file.program.get(),
                       .device = device_id_,
                       .device_ordinal = ordinal,
                       .local_devices = program.devices,
                       .num_local_devices = size_t{program.num_replicas} *
                                            program.num_partitions,
                       .callbacks = callbacks.data(),
                       .num_callbacks = callbacks.size(),
                       .side_stream = side_stream_.get()})
                      .executor);
}

// Cuts all the buffers from one allocation, because each allocation holds a
// file descriptor.
void DeviceRun::Allocate(const client::Client& client, int ordinal) {
  if (BytesPerDevice(file_.message) >= 0x1p63)
    throw std::runtime_error(
        "the allocations need more bytes than can be addressed");
  uint64_t total = 0;
  for (const uint64_t size : file_.message.allocation_sizes())
    total += PaddedSize(size);
  std::byte* next = nullptr;
  if (total != 0) {
    memory_ = client::MakeAllocation(client, total, ordinal);
    next = memory_.data<std::byte>();
  }
  for (const uint64_t size : file_.message.allocation_sizes()) {
    buffers_.push_back({size != 0 ? next : nullptr, size});
    next += PaddedSize(size);
  }
}

RunResults DeviceRun::CheckAndTime(int num_iterations) {
  const int num_thunks = file_.message.thunks_size();
  RunResults results = {std::vector<uint64_t>(num_thunks)};
  const ThunkChecker checker(file_, device_id_, *device_, buffers_);
  for (int pass = 0; pass < checker.num_passes(); ++pass) {
    Run([&](int next) {
      if (next > 0)
        results.wrong_by_thunk[next - 1] += checker.CountWrong(next - 1, pass);
      if (next < num_thunks) checker.Prepare(next, pass);
    });
  }

  std::vector<std::vector<double>> times(num_thunks);
  std::vector<double> total_times;
  for (int iteration = 0; iteration < num_iterations; ++iteration) {
    Clock::time_point start;
    Run([&](int next) {
      if (next > 0) times[next - 1].push_back(MicrosecondsSince(start));
      start = Clock::now();
    });
    start = Clock::now();
    Run(nullptr);
    total_times.push_back(MicrosecondsSince(start));
  }
  for (const std::vector<double>& each : times)
    results.time_by_thunk.push_back(Median(each));
  results.total_time = Median(total_times);
  return results;
}

void DeviceRun::Run(const std::function<void(int)>& between_thunks) {
  std::exception_ptr failure;
  // An exception must not unwind through the plugin, so it is rethrown
  // afterwards.
  std::function<void(size_t)> pause = [&](size_t next) {
    if (failure) return;
    try {
      client::Stream_Synchronize({.stream = side_stream_.get()});
      device_->Synchronize();
      between_thunks(static_cast<int>(next));
    } catch (...) {
      failure = std::current_exception();
    }
  };
  Coterie_Event* event = nullptr;
  Coterie_Executor_Run_Args args = {.executor = executor_.get(),
                                    .buffers = buffers_.data(),
                                    .num_buffers = buffers_.size(),
                                    .launch = device_->launch(),
                                    .before_thunk_user_arg = &pause};
  args.launch.event = &event;
  if (between_thunks)
    args.before_thunk = [](size_t next, void* user_arg) {
      (*static_cast<decltype(pause)*>(user_arg))(next);
    };
  client::Executor_Run(args);
  const client::Event end(event);
  client::Await(end);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace coterie::cli
