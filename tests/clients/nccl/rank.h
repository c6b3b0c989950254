// One rank of a program that knows only NCCL and CUDA, and what its scenarios
// share.
#ifndef COTERIE_TESTS_CLIENTS_NCCL_RANK_H_
#define COTERIE_TESTS_CLIENTS_NCCL_RANK_H_

#include <cuda.h>
#include <nccl.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "clients/common/device.h"

// Each ends the process with a message if it does not hold.
#define EXPECT(condition) \
  ::coterie::nccl_client::Expect(condition, #condition, __FILE__, __LINE__)
#define EXPECT_OK(call) EXPECT((call) == ncclSuccess)

namespace coterie::nccl_client {

void Expect(bool holds, const char* text, const char* file, int line);
bool LastErrorHas(const std::string& text);

// Polls until the communicator is not in progress, and returns its state.
ncclResult_t AwaitState(ncclComm_t comm);

using Numbers = std::vector<int32_t>;

// `count` numbers from `first` on.
Numbers Sequence(int first, size_t count);

// Memory that all ranks share, be they threads or processes.
struct SharedState {
  std::atomic<int> num_arrivals;
  ncclUniqueId id;
};

class Rank {
 public:
  // How many numbers each of the two buffers holds.
  static constexpr size_t kCapacity = size_t{1} << 16U;

  // The rank takes the GPU with its number, modulo the number of GPUs.
  Rank(int rank, int size, SharedState& shared);

  // These three are collective. They use neither NCCL's calls nor the GPU,
  // except for the creation itself.
  void Barrier();
  ncclUniqueId ShareId();
  ncclComm_t Connect();
  // Collective. Threads that share a GPU must not launch during a teardown.
  void Destroy(ncclComm_t comm);

  // Both wait for the stream.
  void Write(int32_t* to, const Numbers& numbers) const;
  Numbers Read(const int32_t* from, size_t count) const;

  // Checks an all-reduce on `comm`, whose ranks are `members` of the program's.
  void CheckSum(ncclComm_t comm, const Numbers& members) const;
  void CheckSum(ncclComm_t comm) const { CheckSum(comm, Sequence(0, size)); }

  // What this rank gives to a call, and the sum of what `members` give.
  Numbers Input(size_t count) const { return InputOf(rank, count); }
  static Numbers InputOf(int rank, size_t count);
  static Numbers SumOf(const Numbers& members, size_t count);
  Numbers Sum(size_t count) const { return SumOf(Sequence(0, size), count); }

  const int rank;
  const int size;
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  const int ordinal;
  const std::unique_ptr<client::Device> device;
  const std::unique_ptr<client::Device> second_device;  // For another stream.
  CUstream stream;
  int32_t* input;
  int32_t* output;

 private:
  SharedState& shared_;
  int num_barriers_ = 0;
  client::Device::Memory memory_;
};

// Every rank runs a scenario, which checks its own results.
using Scenarios = std::map<std::string, std::function<void(Rank&)>>;

Scenarios CallScenarios();
Scenarios CommunicatorScenarios();
Scenarios FailureScenarios();

// One thread drives all the ranks, as in llama.cpp. With `splits` it also
// splits and aborts in groups, as XLA does.
void DriveAllRanks(const std::vector<std::unique_ptr<Rank>>& ranks,
                   bool splits);

}  // namespace coterie::nccl_client

#endif  // COTERIE_TESTS_CLIENTS_NCCL_RANK_H_
