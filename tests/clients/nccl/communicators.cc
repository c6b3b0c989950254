// Scenarios that create communicators, and that pass bad arguments.
#include "tests/clients/nccl/rank.h"

namespace coterie::nccl_client {
namespace {

void ExpectPlace(ncclComm_t comm, int rank, int size) {
  int found = -1;
  EXPECT_OK(ncclCommUserRank(comm, &found));
  EXPECT(found == rank);
  EXPECT_OK(ncclCommCount(comm, &found));
  EXPECT(found == size);
}

// The child has all ranks but the first, in reverse order.
void CheckSplit(Rank& self, ncclComm_t comm) {
  ncclComm_t child = comm;
  const ncclResult_t result =
      ncclCommSplit(comm, self.rank == 0 ? NCCL_SPLIT_NOCOLOR : 5, -self.rank,
                    &child, nullptr);
  EXPECT_OK(result == ncclInProgress ? AwaitState(comm) : result);
  EXPECT((child == nullptr) == (self.rank == 0));
  self.Barrier();
  if (child != nullptr) {
    ExpectPlace(child, self.size - 1 - self.rank, self.size - 1);
    self.CheckSum(child, Sequence(1, self.size - 1));
    self.Write(self.input, self.Input(1));
    const ncclResult_t sent =
        ncclBcast(self.input, 1, ncclInt32, 0, child, self.stream);
    EXPECT_OK(sent == ncclInProgress ? AwaitState(child) : sent);
    EXPECT(self.Read(self.input, 1) == Rank::InputOf(self.size - 1, 1));
  }
  self.Destroy(child);
}

void Split(Rank& self) {
  ncclComm_t comm = self.Connect();
  ExpectPlace(comm, self.rank, self.size);
  CheckSplit(self, comm);
  self.CheckSum(comm);
  self.Destroy(comm);
}

void Shrink(Rank& self) {
  ncclComm_t comm = self.Connect();
  int excluded = 0;
  ncclComm_t child = nullptr;
  EXPECT(ncclCommShrink(comm, &excluded, 1, &child, nullptr, 0) ==
         (self.rank == excluded ? ncclInvalidArgument : ncclSuccess));
  self.Barrier();
  if (child != nullptr) {
    ExpectPlace(child, self.rank - 1, self.size - 1);
    self.CheckSum(child, Sequence(1, self.size - 1));
  }
  self.Destroy(child);
  self.CheckSum(comm);
  self.Destroy(comm);
}

ncclComm_t StartNonBlocking(const Rank& self, const ncclUniqueId& id) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t comm = nullptr;
  EXPECT(ncclCommInitRankConfig(&comm, self.size, id, self.rank, &config) ==
         ncclInProgress);
  return comm;
}

void NonBlocking(Rank& self) {
  const ncclUniqueId id = self.ShareId();
  // The other ranks start only once the call has returned on rank 0.
  if (self.rank != 0) self.Barrier();
  ncclComm_t comm = StartNonBlocking(self, id);
  if (self.rank == 0) {
    ncclResult_t state = ncclSuccess;
    EXPECT_OK(ncclCommGetAsyncError(comm, &state));
    EXPECT(state == ncclInProgress);
    EXPECT(ncclBcast(self.input, 1, ncclInt32, 0, comm, self.stream) ==
           ncclInvalidArgument);
    self.Barrier();
  }
  EXPECT_OK(AwaitState(comm));
  self.Barrier();
  self.CheckSum(comm);
  CheckSplit(self, comm);
  self.Destroy(comm);
}

// The other ranks never come.
void AbortedCreation(Rank& self) {
  const ncclUniqueId id = self.ShareId();
  if (self.rank == 0) EXPECT_OK(ncclCommAbort(StartNonBlocking(self, id)));
  self.Barrier();
}

void BadCreations(const Rank& self) {
  const ncclUniqueId id = {};
  ncclComm_t comm = nullptr;
  ncclConfig_t blank = {};
  const int no_device = 99;
  for (const ncclResult_t result :
       {ncclCommInitRank(nullptr, 1, id, 0), ncclCommInitRank(&comm, 2, id, 2),
        ncclCommInitRank(&comm, 0, id, 0),
        ncclCommInitRankConfig(&comm, 1, id, 0, &blank),
        ncclCommInitAll(&comm, 1, &no_device),
        ncclCommInitAll(&comm, -1, nullptr),
        ncclBcast(self.input, 1, ncclInt32, 0, nullptr, self.stream)})
    EXPECT(result == ncclInvalidArgument);
  EXPECT(comm == nullptr);
  EXPECT(ncclGroupEnd() == ncclInvalidUsage);
  EXPECT_OK(ncclCommDestroy(nullptr));
  EXPECT_OK(ncclCommAbort(nullptr));
}

// The codes are those of NCCL's own checks. No refusal harms the communicator.
void BadArguments(Rank& self) {
  BadCreations(self);
  ncclComm_t comm = self.Connect();
  int32_t* const in = self.input;
  const auto reduce = [&](ncclDataType_t type, ncclRedOp_t op, int root) {
    return ncclReduce(in, self.output, 1, type, op, root, comm, self.stream);
  };
  float factor = 2;
  ncclRedOp_t of_floats = ncclSum;
  EXPECT_OK(ncclRedOpCreatePreMulSum(&of_floats, &factor, ncclFloat32,
                                     ncclScalarHostImmediate, comm));
  ncclWindow_t window = nullptr;
  for (const ncclResult_t result :
       {reduce(ncclNumTypes, ncclSum, 0), reduce(ncclInt32, ncclMaxRedOp, 0),
        reduce(ncclInt32, of_floats, 0), reduce(ncclInt32, ncclSum, -1),
        ncclSend(in, 1, ncclInt32, self.size, comm, self.stream),
        ncclAllGather(in, nullptr, 1, ncclInt32, comm, self.stream),
        ncclBcast(in, SIZE_MAX, ncclInt32, 0, comm, self.stream),
        ncclRedOpDestroy(ncclSum, comm), ncclCommCount(comm, nullptr),
        ncclCommGetAsyncError(comm, nullptr),
        ncclCommSplit(comm, 0, 0, nullptr, nullptr),
        ncclCommWindowRegister(comm, in, 0, &window, 0)})
    EXPECT(result == ncclInvalidArgument);

  // A group with a bad call drops the others, which only this rank has made.
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ncclSend(in, 1, ncclInt32, self.next, comm, self.stream));
  EXPECT(reduce(ncclInt32, ncclSum, self.size) == ncclInvalidArgument);
  EXPECT(ncclGroupEnd() == ncclInvalidArgument);
  EXPECT_OK(AwaitState(comm));
  self.CheckSum(comm);
  EXPECT_OK(ncclCommFinalize(comm));
  EXPECT(ncclCommFinalize(comm) == ncclInvalidArgument);
  self.Destroy(comm);
}

}  // namespace

Scenarios CommunicatorScenarios() {
  return {{"split", Split},
          {"shrink", Shrink},
          {"non_blocking", NonBlocking},
          {"aborted_creation", AbortedCreation},
          {"bad_arguments", BadArguments}};
}

}  // namespace coterie::nccl_client
