// One device's part in `coterie program run`.
#ifndef COTERIE_CLIENTS_CLI_PROGRAM_DEVICE_RUN_H_
#define COTERIE_CLIENTS_CLI_PROGRAM_DEVICE_RUN_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "clients/cli/program/program_file.h"
#include "clients/cli/program/thunk_checker.h"
#include "clients/common/device.h"

namespace coterie::cli {

// The results of one device, or of all devices combined. Times are medians, in
// microseconds.
struct RunResults {
  std::vector<uint64_t> wrong_by_thunk;
  std::vector<double> time_by_thunk;
  double total_time = 0;
};

// The bytes that a DeviceRun allocates. The sum can overflow any integer type.
double BytesPerDevice(const proto::Program& program);

// Owns one device's memory, streams and executor. All the program's devices are
// in this process, and all must be created before any of them runs. `file` must
// outlive the DeviceRun.
class DeviceRun {
 public:
  DeviceRun(const client::Client& client, const ProgramFile& file,
            size_t position);

  // Every device must call it, each on its own thread.
  RunResults CheckAndTime(int num_iterations);

 private:
  void Allocate(const client::Client& client, int ordinal);
  // Runs the program once. If `between_thunks` is set, it is called with each
  // thunk's index before that thunk, and with the number of thunks at the end.
  // The device is idle during each of those calls.
  void Run(const std::function<void(int)>& between_thunks);

  const ProgramFile& file_;
  int64_t device_id_;
  std::unique_ptr<client::Device> device_;
  client::Stream side_stream_;
  client::AllocatedBuffer memory_;
  std::vector<Coterie_Buffer> buffers_;
  client::Executor executor_;
};

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_PROGRAM_DEVICE_RUN_H_
