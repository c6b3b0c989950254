// The fake driver must refuse what CUDA forbids, or passing on it means
// nothing.
#include <cuda.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <vector>

#include "runtime/backends/gpu/common/kernels/multicast_proof.h"
#include "tests/support/fake_control.h"
#include "tests/support/fakes/fake_cuda_memory.h"

namespace coterie::fake {
namespace {

using CudaHandle = CUmemGenericAllocationHandle;

constexpr auto kDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
constexpr size_t kUnit = kGranularity;
constexpr CUmulticastObjectProp kPair = {
    .numDevices = 2, .size = 2 * kUnit, .handleTypes = kDescriptor};

class FakeCuda : public testing::Test {
 protected:
  FakeCuda() { cuCtxSetCurrent(PrimaryContext(0)); }

  static CudaHandle Allocate(int device,
                             CUmemAllocationHandleType type = kDescriptor) {
    const CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = type,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    CudaHandle handle = 0;
    EXPECT_EQ(cuMemCreate(&handle, 2 * kUnit, &properties, 0), CUDA_SUCCESS);
    return handle;
  }

  static CUdeviceptr Reserve() {
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAddressReserve(&address, 2 * kUnit, 0, 0, 0), CUDA_SUCCESS);
    return address;
  }

  static CudaHandle CreateMulticast(int num_added) {
    CudaHandle handle = 0;
    EXPECT_EQ(cuMulticastCreate(&handle, &kPair), CUDA_SUCCESS);
    for (int device = 0; device < num_added; ++device)
      EXPECT_EQ(cuMulticastAddDevice(handle, device), CUDA_SUCCESS);
    return handle;
  }

  static int CountFreeSlots() {
    const CudaHandle memory = Allocate(0);
    std::vector<CudaHandle> made;
    do {
      made.push_back(CreateMulticast(2));
    } while (cuMulticastBindMem(made.back(), 0, memory, 0, kUnit, 0) ==
             CUDA_SUCCESS);
    for (const CudaHandle handle : made) cuMemRelease(handle);
    cuMemRelease(memory);
    return static_cast<int>(made.size()) - 1;
  }

  // Whether the call that gave `result` was refused and recorded.
  bool IsViolation(CUresult result) {
    return result != CUDA_SUCCESS &&
           FakeCudaGetCounts().violations == ++before_.violations;
  }

  const test::ScopedVariable devices_{"FAKE_CUDA_DEVICES", "3"};
  const test::ScopedVariable slots_{"FAKE_CUDA_MULTICAST", "64"};
  FakeCudaCounts before_ = FakeCudaGetCounts();
};

TEST_F(FakeCuda, ATeamMustBeExactAndCompleteBeforeUse) {
  const CudaHandle multicast = CreateMulticast(1);
  EXPECT_TRUE(
      IsViolation(cuMulticastBindMem(multicast, 0, Allocate(0), 0, kUnit, 0)));
  EXPECT_TRUE(IsViolation(cuMemMap(Reserve(), kPair.size, 0, multicast, 0)));
  EXPECT_TRUE(IsViolation(cuMulticastAddDevice(multicast, 0)));
  EXPECT_EQ(cuMulticastAddDevice(multicast, 1), CUDA_SUCCESS);
  EXPECT_TRUE(IsViolation(cuMulticastAddDevice(multicast, 2)));
}

TEST_F(FakeCuda, BindingsObeyTheDocumentation) {
  const CudaHandle multicast = CreateMulticast(2);
  const CudaHandle memory = Allocate(0);
  const auto bind = [&](size_t to, CudaHandle handle, size_t from,
                        size_t size) {
    return cuMulticastBindMem(multicast, to, handle, from, size, 0);
  };
  EXPECT_TRUE(IsViolation(bind(4096, memory, 0, kUnit)));
  EXPECT_TRUE(IsViolation(bind(0, memory, 4096, kUnit)));
  EXPECT_TRUE(IsViolation(bind(0, memory, 0, 4096)));
  EXPECT_TRUE(IsViolation(bind(kUnit, memory, 0, 2 * kUnit)));
  EXPECT_TRUE(IsViolation(bind(0, memory, kUnit, 2 * kUnit)));
  EXPECT_TRUE(IsViolation(bind(0, Allocate(2), 0, kUnit)));
  EXPECT_TRUE(
      IsViolation(bind(0, Allocate(0, CU_MEM_HANDLE_TYPE_NONE), 0, kUnit)));
  EXPECT_EQ(bind(0, memory, 0, 2 * kUnit), CUDA_SUCCESS);
  EXPECT_TRUE(IsViolation(bind(kUnit, memory, 0, kUnit)));
  EXPECT_TRUE(IsViolation(cuMulticastUnbind(multicast, 0, 0, kUnit)));
  EXPECT_TRUE(IsViolation(cuMulticastUnbind(multicast, 1, 0, 2 * kUnit)));
  EXPECT_EQ(FakeCudaGetCounts().multicast_bindings,
            before_.multicast_bindings + 1);
  EXPECT_EQ(cuMulticastUnbind(multicast, 0, 0, 2 * kUnit), CUDA_SUCCESS);
}

TEST_F(FakeCuda, AnImporterKeepsTheSlotTaken) {
  const test::ScopedVariable only_one("FAKE_CUDA_MULTICAST", "1");
  const CudaHandle created = CreateMulticast(0);
  int descriptor = -1;
  CudaHandle imported = 0;
  cuMemExportToShareableHandle(&descriptor, created, kDescriptor, 0);
  cuMemImportFromShareableHandle(&imported, PointerTo(descriptor), kDescriptor);
  close(descriptor);
  cuMemRelease(created);
  EXPECT_EQ(CountFreeSlots(), 0);
  cuMemRelease(imported);
  EXPECT_EQ(CountFreeSlots(), 1);
}

TEST_F(FakeCuda, ProcessesShareTheSwitchsSlots) {
  const test::ScopedVariable on("FAKE_CUDA_MULTICAST", "on");
  const int num_free = CountFreeSlots();
  EXPECT_EQ(num_free + before_.multicast_objects, 128);
  int ends[2] = {};
  ASSERT_EQ(pipe(ends), 0);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    CreateMulticast(2);
    close(ends[1]);
    pause();
  }
  close(ends[1]);
  char byte = 0;
  EXPECT_EQ(read(ends[0], &byte, 1), 0);
  close(ends[0]);
  EXPECT_EQ(CountFreeSlots(), num_free - 1);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  EXPECT_EQ(CountFreeSlots(), num_free);
}

TEST_F(FakeCuda, ALaunchNeedsMemoryBoundOnEveryGpu) {
  const CudaHandle multicast = CreateMulticast(2);
  const CUdeviceptr address = Reserve();
  const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  cuMemMap(address, kPair.size, 0, multicast, 0);
  cuMemSetAccess(address, kPair.size, &access, 1);
  CUfunction kernel = nullptr;
  ASSERT_EQ(cuModuleGetFunction(&kernel, nullptr, "prove_multicast"),
            CUDA_SUCCESS);
  gpu::MulticastProofData data = {};
  gpu::MulticastProofParams params = {&data, PointerTo(address), 0};
  const auto launch = [&] {
    void* arguments[] = {&params};
    const CUresult result = cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr,
                                           arguments, nullptr);
    cuStreamSynchronize(nullptr);
    return result;
  };
  const CudaHandle second = Allocate(1);
  cuMulticastBindMem(multicast, 0, Allocate(0), 0, kUnit, 0);
  EXPECT_TRUE(IsViolation(launch()));
  cuMulticastBindMem(multicast, 0, second, 0, kUnit, 0);
  EXPECT_EQ(launch(), CUDA_SUCCESS);
  cuMulticastUnbind(multicast, 1, 0, kUnit);
  EXPECT_TRUE(IsViolation(launch()));
  cuMulticastBindMem(multicast, 0, second, 0, kUnit, 0);
  cuMemRelease(second);
  EXPECT_TRUE(IsViolation(launch()));
}

TEST_F(FakeCuda, AMappingOutlivesItsHandle) {
  const CudaHandle created = Allocate(0);
  const CUdeviceptr address = Reserve();
  cuMemMap(address, 2 * kUnit, 0, created, 0);
  cuMemRelease(created);
  EXPECT_TRUE(IsViolation(cuMemRelease(created)));
  CudaHandle retained = 0;
  cuMemRetainAllocationHandle(&retained, PointerTo(address + kUnit));
  EXPECT_EQ(retained, created);
  EXPECT_EQ(FakeCudaGetCounts().handles, before_.handles + 1);
  EXPECT_TRUE(IsViolation(cuMemAddressFree(address, 2 * kUnit)));
  EXPECT_TRUE(IsViolation(cuMemUnmap(address, kUnit)));
}

TEST_F(FakeCuda, PlainMemoryIsSharedOnlyAsCudaAllows) {
  CUdeviceptr address = 0;
  cuMemAlloc(&address, 1024);
  CudaHandle retained = 0;
  EXPECT_NE(cuMemRetainAllocationHandle(&retained, PointerTo(address)),
            CUDA_SUCCESS);
  CUipcMemHandle exported;
  CUdeviceptr opened = 0;
  EXPECT_TRUE(IsViolation(cuIpcGetMemHandle(&exported, address + 256)));
  EXPECT_EQ(cuIpcGetMemHandle(&exported, address), CUDA_SUCCESS);
  EXPECT_TRUE(IsViolation(cuIpcOpenMemHandle(
      &opened, exported, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)));
  EXPECT_FALSE(FakeCudaCanAccess(1, PointerTo(address)));
  cuCtxSetCurrent(PrimaryContext(1));
  cuCtxEnablePeerAccess(PrimaryContext(0), 0);
  EXPECT_TRUE(FakeCudaCanAccess(1, PointerTo(address)));
}

}  // namespace
}  // namespace coterie::fake
