// Scenarios of collectives, transfers, reductions, groups, graphs and windows.
#include <algorithm>
#include <cstring>

#include "clients/common/cuda_driver.h"
#include "tests/clients/nccl/rank.h"

namespace coterie::nccl_client {
namespace {

constexpr size_t kBlock = 100;

Numbers Block(const Numbers& numbers, int index) {
  return {numbers.begin() + (index * kBlock),
          numbers.begin() + ((index + 1) * kBlock)};
}

// Block `index` of every rank's input, one after the other.
Numbers BlockOfEachRank(const Rank& self, int index) {
  Numbers all;
  for (int rank = 0; rank < self.size; ++rank) {
    const Numbers block = Block(Rank::InputOf(rank, self.size * kBlock), index);
    all.insert(all.end(), block.begin(), block.end());
  }
  return all;
}

// Those that every NCCL has.
void CheckClassicCollectives(const Rank& self, ncclComm_t comm, int32_t* in,
                             int32_t* out) {
  const size_t all = self.size * kBlock;
  const size_t own = in == out ? self.rank * kBlock : 0;
  const int root = self.size - 1;
  self.Write(in, self.Input(all));
  EXPECT_OK(ncclAllReduce(in, out, all, ncclInt32, ncclSum, comm, self.stream));
  EXPECT(self.Read(out, all) == self.Sum(all));

  self.Write(in, self.Input(all));
  EXPECT_OK(ncclReduceScatter(in, out + own, kBlock, ncclInt32, ncclSum, comm,
                              self.stream));
  EXPECT(self.Read(out + own, kBlock) == Block(self.Sum(all), self.rank));

  self.Write(in + own, self.Input(kBlock));
  EXPECT_OK(ncclAllGather(in + own, out, kBlock, ncclInt32, comm, self.stream));
  EXPECT(self.Read(out, all) == BlockOfEachRank(self, 0));

  self.Write(in, self.Input(all));
  EXPECT_OK(ncclReduce(in, self.rank == root ? out : nullptr, all, ncclInt32,
                       ncclSum, root, comm, self.stream));
  EXPECT(self.rank != root || self.Read(out, all) == self.Sum(all));

  self.Write(in, self.Input(all));
  EXPECT_OK(in == out ? ncclBcast(in, all, ncclInt32, root, comm, self.stream)
                      : ncclBroadcast(in, out, all, ncclInt32, root, comm,
                                      self.stream));
  EXPECT(self.Read(out, all) == Rank::InputOf(root, all));
}

void CheckNewerCollectives(const Rank& self, ncclComm_t comm, int32_t* in,
                           int32_t* out) {
  const size_t all = self.size * kBlock;
  const size_t own = in == out ? self.rank * kBlock : 0;
  const int root = self.size - 1;
  const bool is_root = self.rank == root;
  self.Write(in, self.Input(all));
  EXPECT_OK(ncclAlltoAll(in, out, kBlock, ncclInt32, comm, self.stream));
  EXPECT(self.Read(out, all) == BlockOfEachRank(self, self.rank));

  self.Write(in + own, self.Input(kBlock));
  EXPECT_OK(ncclGather(in + own, is_root ? out : nullptr, kBlock, ncclInt32,
                       root, comm, self.stream));
  EXPECT(!is_root || self.Read(out, all) == BlockOfEachRank(self, 0));

  self.Write(in, self.Input(all));
  EXPECT_OK(ncclScatter(is_root ? in : nullptr, out + own, kBlock, ncclInt32,
                        root, comm, self.stream));
  EXPECT(self.Read(out + own, kBlock) ==
         Block(Rank::InputOf(root, all), self.rank));
}

void AddRingExchange(const Rank& self, ncclComm_t comm, int32_t* in,
                     int32_t* out) {
  EXPECT_OK(ncclSend(in, kBlock, ncclInt32, self.next, comm, self.stream));
  EXPECT_OK(ncclRecv(out, kBlock, ncclInt32, self.previous, comm, self.stream));
}

void CheckRingExchange(const Rank& self, ncclComm_t comm, int32_t* in,
                       int32_t* out) {
  self.Write(in, self.Input(kBlock));
  EXPECT_OK(ncclGroupStart());
  AddRingExchange(self, comm, in, out);
  EXPECT_OK(ncclGroupEnd());
  EXPECT(self.Read(out, kBlock) == Rank::InputOf(self.previous, kBlock));
}

void Classic(Rank& self) {
  ncclComm_t comm = self.Connect();
  CheckClassicCollectives(self, comm, self.input, self.output);
  CheckRingExchange(self, comm, self.input, self.output);
  self.Destroy(comm);
}

void Collectives(Rank& self) {
  ncclComm_t comm = self.Connect();
  for (int32_t* out : {self.output, self.input}) {
    CheckClassicCollectives(self, comm, self.input, out);
    CheckNewerCollectives(self, comm, self.input, out);
    CheckRingExchange(self, comm, self.input, out);
  }
  // NCCL lets a rank leave out an empty collective.
  if (self.rank == 0) {
    EXPECT_OK(ncclAllReduce(nullptr, nullptr, 0, ncclInt32, ncclSum, comm,
                            self.stream));
  }
  self.CheckSum(comm);
  self.Destroy(comm);
}

template <typename T>
void CheckReductionsOf(const Rank& self, ncclComm_t comm, ncclDataType_t type) {
  constexpr int kCount = 9;
  const auto value_of = [](int rank, int i) { return 1.0F + ((rank + i) % 2); };
  const auto factor_of = [](int rank) { return rank == 1 ? 2.0F : 1.0F; };
  std::vector<T> values(self.size * kCount);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<T>(value_of(self.rank, i));
  self.device->Upload(self.input, values.data(), values.size() * sizeof(T));

  // Compares the output with what `fold` makes of the inputs from `first` on.
  const auto check = [&](int first, float start, const auto& fold,
                         int divisor) {
    std::vector<T> found(kCount);
    self.device->Download(found.data(), self.output, kCount * sizeof(T));
    for (int i = 0; i < kCount; ++i) {
      double result = start;
      for (int rank = 0; rank < self.size; ++rank)
        result = fold(result, value_of(rank, first + i), rank);
      const auto expected = static_cast<T>(result / divisor);
      EXPECT(static_cast<double>(static_cast<float>(found[i])) ==
             static_cast<float>(expected));
    }
  };
  const auto all_reduce = [&](ncclRedOp_t op) {
    EXPECT_OK(ncclAllReduce(self.input, self.output, kCount, type, op, comm,
                            self.stream));
  };
  const auto add = [](double a, double b, int) { return a + b; };
  all_reduce(ncclSum);
  check(0, 0, add, 1);
  all_reduce(ncclProd);
  check(0, 1, [](double a, double b, int) { return a * b; }, 1);
  all_reduce(ncclMax);
  check(0, 0, [](double a, double b, int) { return std::max(a, b); }, 1);
  all_reduce(ncclMin);
  check(0, 9, [](double a, double b, int) { return std::min(a, b); }, 1);
  all_reduce(ncclAvg);
  check(0, 0, add, self.size);

  const auto add_scaled = [&](double a, double b, int rank) {
    return a + (b * factor_of(rank));
  };
  T factor = static_cast<T>(factor_of(self.rank));
  int32_t* const device_factor = self.output + 1024;
  ncclRedOp_t on_host = ncclSum;
  ncclRedOp_t on_device = ncclSum;
  EXPECT_OK(ncclRedOpCreatePreMulSum(&on_host, &factor, type,
                                     ncclScalarHostImmediate, comm));
  EXPECT_OK(ncclRedOpCreatePreMulSum(&on_device, device_factor, type,
                                     ncclScalarDevice, comm));
  // The first factor has been read already, and the second is read in the call.
  self.device->Upload(device_factor, &factor, sizeof factor);
  factor = static_cast<T>(7.0F);
  all_reduce(on_host);
  check(0, 0, add_scaled, 1);
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ncclReduceScatter(self.input, self.output, kCount, type, on_device,
                              comm, self.stream));
  EXPECT_OK(ncclRedOpDestroy(on_device, comm));
  EXPECT_OK(ncclGroupEnd());
  check(self.rank * kCount, 0, add_scaled, 1);
  EXPECT_OK(ncclReduce(self.input, self.output, kCount, type, on_host, 0, comm,
                       self.stream));
  if (self.rank == 0) check(0, 0, add_scaled, 1);
  EXPECT_OK(ncclRedOpDestroy(on_host, comm));
  // No call has changed the input.
  all_reduce(ncclSum);
  check(0, 0, add, 1);
}

void Reductions(Rank& self) {
  ncclComm_t comm = self.Connect();
  CheckReductionsOf<int8_t>(self, comm, ncclInt8);
  CheckReductionsOf<uint8_t>(self, comm, ncclUint8);
  CheckReductionsOf<int32_t>(self, comm, ncclInt32);
  CheckReductionsOf<uint32_t>(self, comm, ncclUint32);
  CheckReductionsOf<int64_t>(self, comm, ncclInt64);
  CheckReductionsOf<uint64_t>(self, comm, ncclUint64);
  CheckReductionsOf<__nv_fp8_e4m3>(self, comm, ncclFloat8e4m3);
  CheckReductionsOf<__nv_fp8_e5m2>(self, comm, ncclFloat8e5m2);
  CheckReductionsOf<__half>(self, comm, ncclFloat16);
  CheckReductionsOf<__nv_bfloat16>(self, comm, ncclBfloat16);
  CheckReductionsOf<float>(self, comm, ncclFloat32);
  CheckReductionsOf<double>(self, comm, ncclFloat64);
  self.Destroy(comm);
}

// Floats of three ranks whose sum is 1 in the order of the ranks, and else 0.
void RankOrder(Rank& self) {
  ncclComm_t comm = self.Connect();
  const float value = std::vector{1e20F, -1e20F, 1.0F}.at(self.rank);
  for (const size_t count : {size_t{1}, Rank::kCapacity}) {
    std::vector<float> values(count, value);
    self.device->Upload(self.input, values.data(), count * sizeof value);
    EXPECT_OK(ncclAllReduce(self.input, self.output, count, ncclFloat32,
                            ncclSum, comm, self.stream));
    self.device->Download(values.data(), self.output, count * sizeof value);
    EXPECT(values == std::vector(count, 1.0F));
  }
  self.Destroy(comm);
}

// The first call's input is written on another stream, where the second call's
// output is read too.
void CheckGroupOnTwoStreams(const Rank& self, ncclComm_t comm, CUstream first,
                            CUstream second) {
  const auto copy = [&](int32_t* to, int32_t* from) {
    COTERIE_CU(cuMemcpyDtoDAsync, reinterpret_cast<CUdeviceptr>(to),
               reinterpret_cast<CUdeviceptr>(from), kBlock * sizeof *to,
               second);
  };
  self.Write(self.input, self.Input(kBlock));
  self.Write(self.input + kBlock, Numbers(kBlock));
  self.Write(self.output, Numbers(3 * kBlock));
  copy(self.input + kBlock, self.input);
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ncclAllReduce(self.input, self.output, kBlock, ncclInt32, ncclSum,
                          comm, first));
  EXPECT_OK(ncclAllReduce(self.input + kBlock, self.output + kBlock, kBlock,
                          ncclInt32, ncclSum, comm, second));
  EXPECT_OK(ncclGroupEnd());
  copy(self.output + (2 * kBlock), self.output + kBlock);
  COTERIE_CU(cuStreamSynchronize, second);
  const Numbers found = self.Read(self.output, 3 * kBlock);
  EXPECT(Block(found, 0) == self.Sum(kBlock));
  EXPECT(Block(found, 2) == self.Sum(kBlock));
}

// The drop-in scales or copies the inputs of these calls, which must not happen
// ahead of an earlier call of the group.
void GroupsOfPreparedCalls(Rank& self, ncclComm_t comm) {
  const size_t all = self.size * kBlock;
  int32_t* const out = self.output;
  int32_t one = 1;
  ncclRedOp_t scaled = ncclSum;
  EXPECT_OK(ncclRedOpCreatePreMulSum(&scaled, &one, ncclInt32,
                                     ncclScalarHostImmediate, comm));
  const auto broadcast = [&](size_t count) {
    EXPECT_OK(
        ncclBroadcast(self.input, out, count, ncclInt32, 0, comm, self.stream));
  };
  const auto sum = [&](const int32_t* from, int32_t* to, ncclRedOp_t op) {
    EXPECT_OK(
        ncclAllReduce(from, to, kBlock, ncclInt32, op, comm, self.stream));
  };
  const auto group = [&](const auto& calls) {
    self.Write(self.input, self.Input(all));
    self.Write(out, Numbers(all + kBlock));
    EXPECT_OK(ncclGroupStart());
    calls();
    EXPECT_OK(ncclGroupEnd());
  };
  group([&] { broadcast(kBlock), sum(out, out + kBlock, scaled); });
  EXPECT(self.Read(out + kBlock, kBlock) ==
         Rank::SumOf(Numbers(self.size, 0), kBlock));
  group([&] {
    sum(self.input, out, ncclSum), sum(out + kBlock, self.input, scaled);
  });
  EXPECT(self.Read(out, kBlock) == self.Sum(kBlock));
  group([&] {
    broadcast(all);
    EXPECT_OK(ncclAlltoAll(out, out, kBlock, ncclInt32, comm, self.stream));
  });
  const Numbers found = self.Read(out, all);
  for (int rank = 0; rank < self.size; ++rank)
    EXPECT(Block(found, rank) == Block(Rank::InputOf(0, all), self.rank));
  EXPECT_OK(ncclRedOpDestroy(scaled, comm));
}

void Groups(Rank& self) {
  ncclComm_t comm = self.Connect();
  ncclComm_t other = self.Connect();
  int32_t* const out = self.output;
  self.Write(self.input, self.Input(kBlock));
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ncclAllReduce(self.input, out, kBlock, ncclInt32, ncclSum, comm,
                          self.stream));
  EXPECT_OK(ncclGroupStart());
  AddRingExchange(self, other, self.input, out + kBlock);
  EXPECT_OK(ncclGroupEnd());
  AddRingExchange(self, comm, self.input, out + (2 * kBlock));
  EXPECT_OK(ncclGroupEnd());
  const Numbers found = self.Read(out, 3 * kBlock);
  EXPECT(Block(found, 0) == self.Sum(kBlock));
  EXPECT(Block(found, 1) == Rank::InputOf(self.previous, kBlock));
  EXPECT(Block(found, 2) == Block(found, 1));

  // The second call reads what the first one writes.
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(
      ncclBroadcast(self.input, out, kBlock, ncclInt32, 0, comm, self.stream));
  EXPECT_OK(ncclAllReduce(out, out + kBlock, kBlock, ncclInt32, ncclSum, comm,
                          self.stream));
  EXPECT_OK(ncclGroupEnd());
  EXPECT(self.Read(out + kBlock, kBlock) ==
         Rank::SumOf(Numbers(self.size, 0), kBlock));
  GroupsOfPreparedCalls(self, comm);
  self.Destroy(other);
  self.Destroy(comm);
}

// Only rank 0 sends the buffer that it receives into. All ranks must still
// launch the collectives alike.
void UnevenOverlap(Rank& self) {
  ncclComm_t comm = self.Connect();
  int32_t* const out = self.output;
  int32_t* const sent = self.rank == 0 ? out : self.input;
  self.Write(self.input, self.Input(kBlock));
  self.Write(sent, self.Input(kBlock));
  EXPECT_OK(ncclGroupStart());
  for (int32_t* sum : {out + kBlock, out + (2 * kBlock)}) {
    EXPECT_OK(ncclAllReduce(self.input, sum, kBlock, ncclInt32, ncclSum, comm,
                            self.stream));
  }
  AddRingExchange(self, comm, sent, out);
  EXPECT_OK(ncclGroupEnd());
  const Numbers found = self.Read(out, 3 * kBlock);
  EXPECT(Block(found, 0) == Rank::InputOf(self.previous, kBlock));
  EXPECT(Block(found, 1) == self.Sum(kBlock));
  EXPECT(Block(found, 2) == self.Sum(kBlock));
  self.Destroy(comm);
}

// The group ends and launches nothing, whether or not the real NCCL can
// simulate it.
void SimulatedGroup(Rank& self) {
  ncclComm_t comm = self.Connect();
  self.Write(self.input, self.Input(kBlock));
  self.Write(self.output, Numbers(kBlock));
  ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ncclAllReduce(self.input, self.output, kBlock, ncclInt32, ncclSum,
                          comm, self.stream));
  EXPECT(ncclGroupSimulateEnd(&info) == ncclSuccess ||
         LastErrorHas("ncclGroupSimulateEnd"));
  EXPECT(self.Read(self.output, kBlock) == Numbers(kBlock));
  self.CheckSum(comm);
  self.Destroy(comm);
}

void Streams(Rank& self) {
  ncclComm_t comm = self.Connect();
  auto* const second =
      static_cast<CUstream>(self.second_device->launch().cuda_stream);
  CheckGroupOnTwoStreams(self, comm, self.stream, second);
  CheckGroupOnTwoStreams(self, comm, CU_STREAM_PER_THREAD,
                         CU_STREAM_PER_THREAD);
  self.Destroy(comm);
}

void Graphs(Rank& self) {
  ncclComm_t comm = self.Connect();
  const size_t all = self.size * kBlock;
  int32_t factor = 3;
  ncclRedOp_t tripled = ncclSum;
  EXPECT_OK(ncclRedOpCreatePreMulSum(&tripled, &factor, ncclInt32,
                                     ncclScalarHostImmediate, comm));
  client::Device::Graph graph = self.device->Capture([&] {
    EXPECT_OK(ncclReduceScatter(self.input, self.output, kBlock, ncclInt32,
                                tripled, comm, self.stream));
    EXPECT_OK(ncclGroupStart());
    AddRingExchange(self, comm, self.input, self.output + kBlock);
    EXPECT_OK(ncclGroupEnd());
  });
  EXPECT_OK(ncclRedOpDestroy(tripled, comm));
  self.Barrier();
  Numbers sum = Block(self.Sum(all), self.rank);
  for (int32_t& number : sum) number *= factor;
  for (int replay = 0; replay < 2; ++replay) {
    self.Write(self.input, self.Input(all));
    graph();
    const Numbers found = self.Read(self.output, 2 * kBlock);
    EXPECT(Block(found, 0) == sum);
    EXPECT(Block(found, 1) == Rank::InputOf(self.previous, kBlock));
    self.CheckSum(comm);
  }
  self.Barrier();
  graph = nullptr;
  self.Destroy(comm);
}

// Runs `use` with a window of ncclMemAlloc's memory.
void WithWindow(Rank& self, ncclComm_t comm,
                const std::function<void(int32_t*)>& use) {
  constexpr size_t kSize = size_t{2} << 20U;
  void* data = nullptr;
  ncclWindow_t window = nullptr;
  EXPECT_OK(ncclMemAlloc(&data, kSize));
  EXPECT_OK(ncclCommWindowRegister(comm, data, kSize, &window,
                                   NCCL_WIN_COLL_SYMMETRIC));
  EXPECT(window != nullptr);
  self.Barrier();
  use(static_cast<int32_t*>(data));
  self.device->Synchronize();
  self.Barrier();
  EXPECT_OK(ncclCommWindowDeregister(comm, window));
  EXPECT_OK(ncclMemFree(data));
  self.Barrier();
}

void Windows(Rank& self) {
  ncclComm_t comm = self.Connect();
  WithWindow(self, comm, [&](int32_t* data) {
    void* registration = nullptr;
    EXPECT_OK(ncclCommRegister(comm, self.input, kBlock, &registration));
    CheckClassicCollectives(self, comm, data, data + Rank::kCapacity);
    CheckNewerCollectives(self, comm, data, data);
    EXPECT_OK(ncclCommDeregister(comm, registration));
  });
  self.Destroy(comm);
}

// Only a call on symmetric memory needs the same offset on all ranks.
void WindowOffsets(Rank& self) {
  ncclComm_t comm = self.Connect();
  WithWindow(self, comm, [&](int32_t* data) {
    int32_t* const own = data + (self.rank * kBlock);
    EXPECT_OK(
        ncclAllReduce(own, own, kBlock, ncclInt32, ncclSum, comm, self.stream));
    EXPECT(ncclCommFinalize(comm) == ncclInvalidUsage);
    EXPECT(LastErrorHas("ranks disagree") && LastErrorHas("symmetric"));
  });
  EXPECT_OK(ncclCommAbort(comm));
}

}  // namespace

Scenarios CallScenarios() {
  return {{"classic", Classic},
          {"collectives", Collectives},
          {"reductions", Reductions},
          {"rank_order", RankOrder},
          {"groups", Groups},
          {"uneven_overlap", UnevenOverlap},
          {"simulated_group", SimulatedGroup},
          {"streams", Streams},
          {"graphs", Graphs},
          {"windows", Windows},
          {"window_offsets", WindowOffsets}};
}

}  // namespace coterie::nccl_client
