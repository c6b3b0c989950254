// Sets up a rank, and lets it meet the others outside NCCL.
#include "tests/clients/nccl/rank.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "clients/common/cuda_driver.h"

namespace coterie::nccl_client {
namespace {

int CountDevices() {
  int count = 0;
  COTERIE_CU(cuInit, 0);
  COTERIE_CU(cuDeviceGetCount, &count);
  return count;
}

}  // namespace

void Expect(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: expected %s\nNCCL's last error: %s\n", file,
               line, text, ncclGetLastError(nullptr));
  std::_Exit(2);
}

bool LastErrorHas(const std::string& text) {
  return std::string(ncclGetLastError(nullptr)).find(text) != std::string::npos;
}

ncclResult_t AwaitState(ncclComm_t comm) {
  while (true) {
    ncclResult_t state = ncclSuccess;
    EXPECT_OK(ncclCommGetAsyncError(comm, &state));
    if (state != ncclInProgress) return state;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

Numbers Sequence(int first, size_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Rank::Rank(int rank, int size, SharedState& shared)
    : rank(rank),
      size(size),
      ordinal(rank % CountDevices()),
      device(client::MakeCudaDevice(ordinal)),
      second_device(client::MakeCudaDevice(ordinal)),
      stream(static_cast<CUstream>(device->launch().cuda_stream)),
      shared_(shared),
      memory_(device->Allocate(2 * kCapacity * sizeof(int32_t))) {
  input = reinterpret_cast<int32_t*>(memory_.get());
  output = input + kCapacity;
}

void Rank::Barrier() {
  ++shared_.num_arrivals;
  for (++num_barriers_; shared_.num_arrivals < num_barriers_ * size;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

ncclUniqueId Rank::ShareId() {
  if (rank == 0) EXPECT_OK(ncclGetUniqueId(&shared_.id));
  Barrier();
  const ncclUniqueId id = shared_.id;
  Barrier();
  return id;
}

ncclComm_t Rank::Connect() {
  ncclComm_t comm = nullptr;
  EXPECT_OK(ncclCommInitRank(&comm, size, ShareId(), rank));
  Barrier();
  return comm;
}

void Rank::Destroy(ncclComm_t comm) {
  device->Synchronize();
  Barrier();
  EXPECT_OK(ncclCommDestroy(comm));
  Barrier();
}

void Rank::Write(int32_t* to, const Numbers& numbers) const {
  device->Upload(to, numbers.data(), numbers.size() * sizeof(int32_t));
}

Numbers Rank::Read(const int32_t* from, size_t count) const {
  Numbers numbers(count);
  device->Download(numbers.data(), from, count * sizeof(int32_t));
  return numbers;
}

void Rank::CheckSum(ncclComm_t comm, const Numbers& members) const {
  constexpr size_t kCount = 33;
  Write(input, Input(kCount));
  Write(output, Numbers(kCount));
  const ncclResult_t result =
      ncclAllReduce(input, output, kCount, ncclInt32, ncclSum, comm, stream);
  EXPECT_OK(result == ncclInProgress ? AwaitState(comm) : result);
  EXPECT(Read(output, kCount) == SumOf(members, kCount));
}

Numbers Rank::InputOf(int rank, size_t count) {
  return Sequence((rank + 1) * (rank + 1) * 100'000, count);
}

Numbers Rank::SumOf(const Numbers& members, size_t count) {
  Numbers sum(count);
  for (const int member : members) {
    const Numbers numbers = InputOf(member, count);
    for (size_t i = 0; i < count; ++i) sum[i] += numbers[i];
  }
  return sum;
}

}  // namespace coterie::nccl_client
