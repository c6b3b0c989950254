// The collective calls for users' kernels fail on all ranks together.
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/checked_call.h"
#include "tests/support/faults.h"
#include "tests/support/mapped_file.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(Registrations);

constexpr Coterie_Code kDiffers = COTERIE_CODE_FAILED_PRECONDITION;
constexpr Coterie_MultimemNeed kAny = COTERIE_MULTIMEM_NEED_ANY;
constexpr int kCulprit = 2;

// `call` is told whether this rank is to get it wrong. With one rank that does,
// all must fail and blame it, and the clique must then take the call put right.
void RequireAllFail(Rank& rank, Coterie_Code code,
                    const std::vector<std::string>& mentions,
                    const std::function<void(bool is_wrong)>& call,
                    Location location = Location::current()) {
  call(false);  // Skips the test if NCCL refuses even this.
  RequireBlame(
      RequireError(
          code, mentions, [&] { call(rank.index() == kCulprit); }, location),
      {kCulprit}, location);
  Check(rank, {.count = 10});
  call(false);
}

// The same, for both calls that take one range of one size on all ranks.
void RequireRangeIsRefused(Rank& rank, Coterie_Code code,
                           const std::vector<std::string>& mentions,
                           Coterie_Buffer right, Coterie_Buffer wrong,
                           Location location = Location::current()) {
  RequireAllFail(
      rank, code, mentions,
      [&](bool is_wrong) {
        MakeMultimem(rank, {.range = is_wrong ? wrong : right, .need = kAny});
      },
      location);

  RequireAllFail(
      rank, code, mentions,
      [&](bool is_wrong) {
        MakeSymmetricMemory(rank, {.range = is_wrong ? wrong : right});
      },
      location);
}

RANK_TEST(RangesOfUnequalSizesAreRefused, HasThreeRanks(target)) {
  const SharedBuffer buffer(rank, 2 * kPage);
  RequireRangeIsRefused(rank, kDiffers, {"8192", "8191"}, buffer.range,
                        PartOf(buffer.range, 0, 8191));
}

RANK_TEST(ANullOrEmptyRangeIsRefused, HasThreeRanks(target)) {
  const SharedBuffer buffer(rank, kPage);
  RequireRangeIsRefused(rank, kInvalid, {"null"}, buffer.range,
                        {nullptr, kPage});
  RequireRangeIsRefused(rank, kInvalid, {"size is 0"}, buffer.range,
                        PartOf(buffer.range, 0, 0));
}

RANK_TEST(ProcessesCannotShareMallocsMemory,
          HasThreeRanks(target) && target.processes) {
  const SharedBuffer buffer(rank, kPage);
  Bytes heap(kPage);
  const Coterie_Buffer unshared = {heap.data(), heap.size()};
  RequireAllFail(rank, kInvalid, {"Allocation"}, [&](bool is_wrong) {
    MakeMetadata(rank, {buffer.range, is_wrong ? unshared : buffer.range});
  });
  RequireRangeIsRefused(rank, kInvalid, {"Allocation"}, buffer.range, unshared);
}

RANK_TEST(ARangeMustEndWithinItsAllocation,
          HasThreeRanks(target) && target.processes) {
  // Far enough beyond any rounding of the allocation's size.
  const SharedBuffer large(rank, 1024 * kPage);
  const SharedBuffer small(rank, kPage);
  RequireRangeIsRefused(rank, kInvalid, {}, large.range,
                        {small.range.data, large.range.size});
}

RANK_TEST(AGpuRangeMustNotRunIntoUnmappedMemory,
          HasThreeRanks(target) && target.on_gpu()) {
  const SharedBuffer buffer(rank, kPage);
  RequireError(kInvalid, {"past the end"}, [&] {
    MakeSymmetricMemory(rank, {.range = {buffer.range.data, size_t{1} << 39}});
  });
  Check(rank, {.count = 10});
}

RANK_TEST(NcclNeedsTheRanksToHaveDestroyedTheSameWindows,
          HasThreeRanks(target) && target.backend == "nccl") {
  const SharedBuffer first(rank, kPage);
  const SharedBuffer second(rank, kPage);
  client::SymmetricMemory earlier =
      MakeSymmetricMemory(rank, {.range = first.range});
  if (rank.index() == 2) earlier.reset();
  RequireBlame(
      RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"still alive"},
                   [&] { MakeSymmetricMemory(rank, {.range = second.range}); }),
      {2});
  earlier.reset();
  MakeSymmetricMemory(rank, {.range = second.range});
}

RANK_TEST(AMultimemMustStartOnAVector, HasThreeRanks(target)) {
  const SharedBuffer buffer(rank, kPage);
  RequireError(kInvalid, {"range.data", "16"}, [&] {
    client::Multimem_Create({.communicator = rank.communicator(),
                             .range = PartOf(buffer.range, 8, 64),
                             .need = COTERIE_MULTIMEM_NEED_ANY});
  });
}

// Otherwise the ranks would see different bytes, and no error.
RANK_TEST(ADescriptorMustBeWhatTheRangeMaps,
          HasThreeRanks(target) && target.processes && !target.on_gpu()) {
  const MappedFile file(2 * kPage);
  const MappedFile unshared(2 * kPage, MAP_PRIVATE);
  const Coterie_Buffer range = PartOf(file.range, 0, kPage);
  const Coterie_SymmetricMemory_Create_Args right = {
      .range = range, .descriptor = &file.descriptor};
  const int32_t closed = -1;
  for (const auto& wrong : std::vector<Coterie_SymmetricMemory_Create_Args>{
           {.range = range, .descriptor = &closed},
           {.range = range, .descriptor = &unshared.descriptor},
           {.range = range,
            .descriptor = &file.descriptor,
            .descriptor_offset = kPage},
           {.range = PartOf(unshared.range, 0, kPage),
            .descriptor = &unshared.descriptor}}) {
    RequireAllFail(rank, kInvalid, {"descriptor"}, [&](bool is_wrong) {
      MakeSymmetricMemory(rank, is_wrong ? wrong : right);
    });
  }
}

RANK_TEST(NcclTakesOnlyAlignedVirtualMemory,
          HasThreeRanks(target) && target.backend == "nccl") {
  const SharedBuffer buffer(rank, 2 * kPage);
  const client::Device::Memory ordinary = rank.Allocate(kPage);
  const auto require_refused = [&](Coterie_Buffer wrong, const char* advice) {
    RequireAllFail(rank, kInvalid, {advice}, [&](bool is_wrong) {
      MakeSymmetricMemory(
          rank, {.range = is_wrong ? wrong : PartOf(buffer.range, 0, kPage)});
    });
  };
  require_refused({ordinary.get(), kPage}, "Allocation");
  require_refused(PartOf(buffer.range, 256, kPage), "4096");
}

RANK_TEST(RequirementsMustBeValidAndEqual, HasThreeRanks(target)) {
  const auto with = [&](int32_t wrong_count) {
    return [&, wrong_count](bool is_wrong) {
      MakeDeviceCommunicator(rank, is_wrong ? wrong_count : 17);
    };
  };
  RequireAllFail(rank, kDiffers, {"17", "19"}, with(19));
  // Each success costs a real NCCL a good part of a second.
  if (rank.HasOnlyNccl()) return;
  RequireAllFail(rank, kInvalid, {"lsa_barrier_count", "-1"}, with(-1));
  RequireAllFail(rank, kInvalid, {"lsa_barrier_count", "65537"}, with(65537));
}

RANK_TEST(NeedsMustBeValidAndEqual, HasThreeRanks(target)) {
  const SharedBuffer buffer(rank, kPage);
  const auto with = [&](Coterie_MultimemNeed wrong_need) {
    return [&, wrong_need](bool is_wrong) {
      MakeMultimem(
          rank, {.range = buffer.range, .need = is_wrong ? wrong_need : kAny});
    };
  };
  RequireAllFail(rank, kDiffers, {"any", "software"},
                 with(COTERIE_MULTIMEM_NEED_SOFTWARE));
  RequireAllFail(rank, kInvalid, {"need"}, with(3));
}

// One registry serves all the builds, so a failed one must forget its requests.
RANK_TEST(RanksMustAskARegistryAlike, HasThreeRanks(target)) {
  const SharedBuffer first(rank, kPage);
  const SharedBuffer second(rank, 3 * kPage);
  const Registry registry(rank);
  RequireAllFail(rank, kDiffers, {"4096", "12288"}, [&](bool is_wrong) {
    registry.Request(first.range);
    if (is_wrong) registry.Request(second.range);
    registry.Build();
  });
  RequireAllFail(rank, kDiffers, {"4096", "12288"}, [&](bool is_wrong) {
    registry.Request(is_wrong ? second.range : first.range);
    registry.Build();
  });
  RequireError(COTERIE_CODE_NOT_FOUND, {}, [&] { registry.Get(second.range); });
}

RANK_TEST(ParametersMustBeValidAndAsMany, HasThreeRanks(target)) {
  const SharedBuffer buffer(rank, kPage);
  const auto with = [&](size_t wrong_count, Coterie_Buffer wrong) {
    return [&, wrong_count, wrong](bool is_wrong) {
      MakeMetadata(rank, is_wrong ? std::vector(wrong_count, wrong)
                                  : std::vector(2, buffer.range));
    };
  };
  RequireAllFail(rank, kDiffers, {"2 parameters", "3 parameters"},
                 with(3, buffer.range));
  RequireAllFail(rank, kInvalid, {"4097"}, with(4097, buffer.range));
  RequireAllFail(rank, kInvalid, {"null"}, with(2, {nullptr, 8}));
}

// Each call, on a buffer that lasts.
std::vector<std::function<void()>> EveryCall(const Rank& rank,
                                             const SharedBuffer& buffer) {
  return {[&] { MakeSymmetricMemory(rank, {.range = buffer.range}); },
          [&] { MakeDeviceCommunicator(rank, 1); },
          [&] { MakeMultimem(rank, {.range = buffer.range, .need = kAny}); },
          [&] { MakeMetadata(rank, {buffer.range}); }};
}

void RequirePoisonedBy(const Rank& rank, const client::Error& cause,
                       const SharedBuffer& buffer) {
  RequireError(cause.code(), {},
               [&] { client::Clique_CheckHealth({.clique = rank.clique()}); });
  for (const auto& call : EveryCall(rank, buffer)) {
    RequireError(cause.code(), {}, call);
  }
}

RANK_TEST(RegistrationNamesAbsentRanks,
          HasThreeRanks(target) && target.backend != "cuda") {
  rank.Rejoin(Impatient(rank.target()));
  const SharedBuffer buffer(rank, kPage);
  const auto registration = EveryCall(rank, buffer).front();
  registration();
  if (!IsAbsent(rank.index())) {
    const client::Error error =
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {}, registration);
    RequireBlame(error, AbsentRanks(rank.size()));
    RequirePoisonedBy(rank, error, buffer);
  }
  rank.Barrier();
  // The late rank must not succeed where the others have failed.
  if (IsAbsent(rank.index()))
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {}, registration);
}

RANK_TEST(RanksInDifferentCallsPoisonTheClique, HasThreeRanks(target)) {
  rank.Rejoin();
  const SharedBuffer buffer(rank, kPage);
  const auto calls = EveryCall(rank, buffer);
  const client::Error error =
      RequireError(kDiffers, {"Multimem", "KernelMetadata"},
                   calls[rank.index() == kCulprit ? 3 : 2]);
  RequireBlame(error, {kCulprit});
  RequirePoisonedBy(rank, error, buffer);
}

RANK_TEST(CancellingEndsARegistration, HasThreeRanks(target)) {
  rank.Rejoin(Patient());
  if (rank.index() != 0) return;
  const SharedBuffer buffer(rank, kPage);
  auto waiting = std::async(std::launch::async, EveryCall(rank, buffer)[2]);
  LetAWaitBegin();
  client::Clique_Cancel({.clique = rank.clique()});
  RequirePoisonedBy(
      rank, RequireError(COTERIE_CODE_CANCELLED, {}, [&] { waiting.get(); }),
      buffer);
}

}  // namespace
}  // namespace coterie::test
