// Checks that the ranks' registrations match, and passes them to the backend.
#include "runtime/clique/registration.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "coterie/kernel_abi.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"

namespace coterie {
namespace {

constexpr uintptr_t kMultimemAlignment = 16;

// Collective. Checks that all ranks describe their arguments with the same
// `terms`, and adds `advice` to the error if they do not.
absl::Status Compare(BootstrapGroup& bootstrap, const char* call,
                     const absl::StatusOr<std::string>& terms,
                     const char* advice) {
  absl::Status status = bootstrap.Compare(call, terms);
  if (!absl::IsFailedPrecondition(status) || !bootstrap.fatal_error().ok())
    return status;
  return Blame(absl::FailedPreconditionError(
                   absl::StrCat(status.message(), "; ", advice)),
               RanksAtFault(status));
}

absl::StatusOr<std::string> DescribeRange(const MemoryRange& range) {
  COTERIE_RETURN_IF_ERROR(CheckRange("range", range));
  return absl::StrCat("a range of ", range.size, " bytes");
}

}  // namespace

const char* NameOf(MultimemNeed need) {
  constexpr const char* kNames[] = {"hardware", "any", "software"};
  return kNames[static_cast<int>(need)];
}

absl::StatusOr<MultimemNeed> CheckMultimemNeed(int32_t need) {
  if (need >= 0 && need <= static_cast<int>(MultimemNeed::kSoftware)) {
    return static_cast<MultimemNeed>(need);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "need is ", need, ", which is no COTERIE_MULTIMEM_NEED_* value"));
}

absl::Status CheckRange(const char* field, const MemoryRange& range) {
  if (range.data == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat(field,
                     ".data is null; every rank must give memory, such as "
                     "Allocation_Create's"));
  }
  if (range.size == 0 || range.size > Placement::kLargestOffset) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, ".size is ", range.size,
                     "; every rank must give at least 1 byte, and under 2^40"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const SymmetricMemory>> RegisterMemory(
    LocalRank& rank, const MemoryRange& range) {
  std::shared_ptr<const SymmetricMemory> window;
  COTERIE_RETURN_IF_ERROR(rank.RunHostCall(
      "SymmetricMemory_Create", [&](BootstrapGroup& bootstrap) -> absl::Status {
        COTERIE_RETURN_IF_ERROR(
            Compare(bootstrap, "SymmetricMemory_Create", DescribeRange(range),
                    "register the same size on every rank"));
        COTERIE_ASSIGN_OR_RETURN(
            SymmetricMemory memory,
            rank.communicator().memory().Register(bootstrap, range));
        window = rank.windows().Add(std::move(memory));
        return absl::OkStatus();
      }));
  return window;
}

absl::StatusOr<std::shared_ptr<const SymmetricMemory>> CreateMultimem(
    LocalRank& rank, const MemoryRange& range, int32_t need) {
  const absl::StatusOr<MultimemNeed> known = CheckMultimemNeed(need);
  const auto terms = [&]() -> absl::StatusOr<std::string> {
    COTERIE_RETURN_IF_ERROR(known.status());
    if (*known == MultimemNeed::kHardware && rank.num_ranks() < 2) {
      return absl::InvalidArgumentError(
          "need is hardware, which takes at least two ranks");
    }
    if (rank.num_ranks() > COTERIE_KERNEL_MAX_RANKS) {
      return absl::UnimplementedError(absl::StrCat(
          "a multimem takes at most ", COTERIE_KERNEL_MAX_RANKS, " ranks"));
    }
    COTERIE_ASSIGN_OR_RETURN(const std::string described, DescribeRange(range));
    if (reinterpret_cast<uintptr_t>(range.data) % kMultimemAlignment != 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("range.data is not a multiple of ", kMultimemAlignment,
                       ", the bytes that a multimem access moves"));
    }
    return absl::StrCat(described, " and the need ", NameOf(*known));
  };

  std::shared_ptr<const SymmetricMemory> multimem;
  COTERIE_RETURN_IF_ERROR(rank.RunHostCall(
      "Multimem_Create", [&](BootstrapGroup& bootstrap) -> absl::Status {
        COTERIE_RETURN_IF_ERROR(
            Compare(bootstrap, "Multimem_Create", terms(),
                    "give the same size and need on every rank"));
        COTERIE_ASSIGN_OR_RETURN(
            SymmetricMemory memory,
            rank.communicator().memory().Map(
                bootstrap, range,
                /*wants_multicast=*/*known != MultimemNeed::kSoftware));
        if (*known == MultimemNeed::kHardware && memory.multicast == nullptr) {
          return absl::FailedPreconditionError(absl::StrCat(
              "there is no hardware multicast: ", memory.why_no_multicast,
              "; COTERIE_MULTIMEM_NEED_ANY would fall back to software"));
        }
        multimem = std::make_shared<SymmetricMemory>(std::move(memory));
        return absl::OkStatus();
      }));
  return multimem;
}

absl::StatusOr<Signals> CreateSignals(LocalRank& rank, int32_t count) {
  const auto terms = [&]() -> absl::StatusOr<std::string> {
    if (count < 1 || count > Signals::kMaxCount) {
      return absl::InvalidArgumentError(absl::StrCat("num_signals is ", count,
                                                     ", but must be from 1 to ",
                                                     Signals::kMaxCount));
    }
    if (rank.num_ranks() > COTERIE_KERNEL_MAX_RANKS) {
      return absl::UnimplementedError(absl::StrCat(
          "signals need a clique of at most ", COTERIE_KERNEL_MAX_RANKS,
          " ranks; in a larger one, use Communicator_Send and "
          "Communicator_Recv"));
    }
    return absl::StrCat(count, " signals");
  };

  std::shared_ptr<const SymmetricMemory> owner;
  COTERIE_RETURN_IF_ERROR(rank.RunHostCall(
      "Signals_Create", [&](BootstrapGroup& bootstrap) -> absl::Status {
        COTERIE_RETURN_IF_ERROR(Compare(bootstrap, "Signals_Create", terms(),
                                        "give the same count on every rank"));
        COTERIE_ASSIGN_OR_RETURN(
            SymmetricMemory counts,
            rank.communicator().memory().CreateSignals(bootstrap, count));
        owner = std::make_shared<SymmetricMemory>(std::move(counts));
        rank.NoteDeviceCommunicator();
        return absl::OkStatus();
      }));
  const SymmetricMemory* counts = owner.get();
  Reclaimer& reclaimer = rank.communicator().reclaimer();
  auto retire = [&reclaimer, owner = std::move(owner)](const void*) mutable {
    reclaimer.Retire(std::move(owner));
    reclaimer.Sweep();
  };
  return Signals{{counts, std::move(retire)}, count};
}

absl::StatusOr<std::shared_ptr<const DeviceCommunicator>>
CreateDeviceCommunicator(
    LocalRank& rank, const absl::StatusOr<DeviceRequirements>& requirements) {
  const auto terms = [&]() -> absl::StatusOr<std::string> {
    COTERIE_RETURN_IF_ERROR(requirements.status());
    COTERIE_RETURN_IF_ERROR(
        rank.communicator().memory().CheckDeviceCommunicatorSupport());
    return requirements->ToString();
  };

  std::shared_ptr<const DeviceCommunicator> created;
  COTERIE_RETURN_IF_ERROR(rank.RunHostCall(
      "DeviceCommunicator_Create",
      [&](BootstrapGroup& bootstrap) -> absl::Status {
        COTERIE_RETURN_IF_ERROR(
            Compare(bootstrap, "DeviceCommunicator_Create", terms(),
                    "give the same requirements on every rank"));
        COTERIE_ASSIGN_OR_RETURN(
            DeviceCommunicator made,
            rank.communicator().memory().CreateDeviceCommunicator(
                bootstrap, *requirements));
        created = std::make_shared<DeviceCommunicator>(std::move(made));
        rank.NoteDeviceCommunicator();
        return absl::OkStatus();
      }));
  return created;
}

}  // namespace coterie
