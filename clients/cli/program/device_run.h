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

// What one device found, or the worst of all. Times are medians, in
// microseconds.
struct RunResults {
  std::vector<uint64_t> wrong_by_thunk;
  std::vector<double> time_by_thunk;
  double total_time = 0;
};

// What a DeviceRun allocates. It may be more than any integer holds.
double BytesPerDevice(const proto::Program& program);

// One device's memory, streams and executor. All the program's devices are in
// this process, and are made before any runs.
class DeviceRun {
 public:
  DeviceRun(const client::Client& client, const ProgramFile& file,
            size_t position);

  // Collective, on a thread for each device.
  RunResults CheckAndTime(int num_iterations);

 private:
  void Allocate(const client::Client& client, int ordinal);
  // Runs the program to its end. A `between_thunks` is given each thunk's
  // index, and then their number, each time with the device idle.
  void Run(const std::function<void(int)>& between_thunks);

  const ProgramFile& file_;
  int64_t device_id_;
  std::unique_ptr<client::Device> device_;
  client::Stream side_stream_;
  client::Allocation memory_;
  std::vector<Coterie_Buffer> buffers_;
  client::Executor executor_;
};

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_PROGRAM_DEVICE_RUN_H_
