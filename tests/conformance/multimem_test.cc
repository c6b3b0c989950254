// Multimems of either kind: which one a caller gets, and its loads and stores.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <ios>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "coterie/kernel_abi.h"
#include "tests/support/checked_call.h"
#include "tests/support/element_type.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/inputs.h"
#include "tests/support/kernels/kernels.h"
#include "tests/support/kernels/launcher.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(Multimems);

constexpr size_t kSize = 4 * kPage;

// Collective. Runs MultimemSumKernel on each type that kernel.h can sum.
void RequireSumsEveryType(Rank& rank, Coterie_Buffer range,
                          const client::Multimem& multimem) {
  const Launcher<MultimemSumKernel> launcher(rank);
  const Coterie_Buffer output = PartOf(range, range.size / 2, range.size / 2);
  for (const Coterie_ElementType id :
       {COTERIE_TYPE_F16, COTERIE_TYPE_BF16, COTERIE_TYPE_F32, COTERIE_TYPE_F64,
        COTERIE_TYPE_S32, COTERIE_TYPE_U32}) {
    const ElementType& type = TypeOf(id);
    const Inputs inputs = {
        .type = id,
        .count = output.size / type.size(),
        .seed = rank.NextSeed(),
        .num_ranks = rank.size(),
        .any_order = InfoOf(multimem).kind == COTERIE_MULTIMEM_KIND_HARDWARE};
    const Bytes expected = inputs.Reduced();
    Write(rank, range.data, inputs.Of(rank.index()));
    Write(rank, output.data, Poison(expected));
    rank.Barrier();
    launcher.Launch({.window = ArgumentOf(multimem), .type = id});
    rank.device().Synchronize();
    rank.Barrier();

    const Bytes actual = Read(rank, output.data, output.size);
    const auto is_nan = [&](uint64_t bits) {
      return type.is_float() && std::isnan(type.Decode(bits));
    };
    for (size_t i = 0; i < inputs.count; ++i) {
      const uint64_t got = type.Load(actual, i);
      const uint64_t wanted = type.Load(expected, i);
      if (got == wanted || (is_nan(got) && is_nan(wanted))) continue;
      Fail(Cat(type.name, " element ", i, " has 0x", std::hex, got,
               ", expected 0x", wanted));
    }
  }
}

// Collective. The multimem must be of the kind given, and join the `range`s.
void RequireMultimem(Rank& rank, Coterie_Buffer range,
                     const client::Multimem& multimem,
                     Coterie_MultimemKind kind) {
  const auto info = InfoOf(multimem);
  RequireEqual(info.kind, kind);
  RequireEqual(info.size, range.size);
  RequireEqual(info.address != nullptr, kind == COTERIE_MULTIMEM_KIND_HARDWARE);
  const Coterie_KernelWindow window = ArgumentOf(multimem);
  RequireEqual(window.rank, rank.index());
  RequireEqual(window.num_ranks, rank.size());
  RequireEqual(window.size, range.size);
  RequireEqual(window.multimem_address, info.address);
  RequireReach(rank, range, window.peer_addresses);
  RequireSumsEveryType(rank, range, multimem);
}

// Leaves out the addresses, so that equal reasons are counted together.
Skip NoMulticast(const client::Multimem& in_software) {
  const std::string text = InfoOf(in_software).debug_string;
  const size_t start = text.find("no multicast");
  return Skip(text.substr(start, text.rfind('}') - start));
}

RANK_TEST(SoftwareMultimemAddsInRankOrder, IsRepresentative(target)) {
  const SharedBuffer buffer(rank, 4 * kSize);
  const Coterie_Buffer range =
      PartOf(buffer.range, kPage + 16 * rank.index(), kSize);
  RequireMultimem(rank, range,
                  MakeMultimem(rank, {.range = range,
                                      .need = COTERIE_MULTIMEM_NEED_SOFTWARE}),
                  COTERIE_MULTIMEM_KIND_SOFTWARE);
}

RANK_TEST(HardwareMultimemSumsWithNvls,
          target.backend == "peer" && target.num_ranks > 1 &&
              (target.num_ranks <= 3 || target.num_ranks == 8)) {
  const SharedBuffer buffer(rank, kSize);
  const client::Multimem any = MakeMultimem(
      rank, {.range = buffer.range, .need = COTERIE_MULTIMEM_NEED_ANY});
  if (InfoOf(any).kind != COTERIE_MULTIMEM_KIND_HARDWARE)
    throw NoMulticast(any);
  RequireMultimem(rank, buffer.range,
                  MakeMultimem(rank, {.range = buffer.range,
                                      .need = COTERIE_MULTIMEM_NEED_HARDWARE}),
                  COTERIE_MULTIMEM_KIND_HARDWARE);
}

RANK_TEST(AnyMultimemFallsBackWhereHardwareIsRefused,
          IsRepresentative(target)) {
  const SharedBuffer buffer(rank, kSize);
  const client::Multimem any = MakeMultimem(
      rank, {.range = buffer.range, .need = COTERIE_MULTIMEM_NEED_ANY});
  const auto info = InfoOf(any);
  RequireMultimem(rank, buffer.range, any, info.kind);
  if (info.kind == COTERIE_MULTIMEM_KIND_HARDWARE) return;

  RequireEqual(info.kind, COTERIE_MULTIMEM_KIND_SOFTWARE);
  REQUIRE(std::strstr(info.debug_string, "multicast") != nullptr);
  const Coterie_Code refusal = rank.size() == 1
                                   ? COTERIE_CODE_INVALID_ARGUMENT
                                   : COTERIE_CODE_FAILED_PRECONDITION;
  // Zero, the default, asks for hardware.
  RequireError(refusal, {"hardware"},
               [&] { MakeMultimem(rank, {.range = buffer.range}); });
  const Registry registry(rank, COTERIE_MULTIMEM_NEED_HARDWARE);
  registry.Request(buffer.range);
  RequireError(refusal, {"hardware"}, [&] { registry.Build(); });
}

RANK_TEST(MultimemsTurnToSoftwareOnAllRanksWhenTheBudgetEnds,
          target.backend == "peer" && HasThreeRanks(target) &&
              !target.processes) {
  // An NVSwitch has no more.
  constexpr size_t kMostSlots = 128;
  const SharedBuffer buffer(rank, kSize);
  const auto make = [&] {
    return MakeMultimem(
        rank, {.range = buffer.range, .need = COTERIE_MULTIMEM_NEED_ANY});
  };
  std::vector<client::Multimem> made;
  do {
    made.push_back(make());
  } while (InfoOf(made.back()).kind == COTERIE_MULTIMEM_KIND_HARDWARE &&
           made.size() < kMostSlots);
  if (made.size() == 1) throw NoMulticast(made[0]);

  // A rank that had stopped elsewhere would fail these collective calls.
  RequireMultimem(rank, buffer.range, made.back(),
                  COTERIE_MULTIMEM_KIND_SOFTWARE);
  REQUIRE(std::strstr(InfoOf(made.back()).debug_string, "budget") != nullptr);
  const OwnClique another(rank);
  Check(rank, {.count = 1});

  made.clear();
  rank.Barrier();
  RequireMultimem(rank, buffer.range, make(), COTERIE_MULTIMEM_KIND_HARDWARE);
}

RANK_TEST(AMultimemTakesOrdinaryMemory,
          HasThreeRanks(target) && (target.on_gpu() || !target.processes)) {
  const client::Device::Memory memory = rank.Allocate(kSize);
  const Coterie_Buffer range = {memory.get(), kSize};
  // Only virtual memory can be bound to a multicast object.
  RequireMultimem(
      rank, range,
      MakeMultimem(rank, {.range = range, .need = COTERIE_MULTIMEM_NEED_ANY}),
      COTERIE_MULTIMEM_KIND_SOFTWARE);
}

}  // namespace
}  // namespace coterie::test
