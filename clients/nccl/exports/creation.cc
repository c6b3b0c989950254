// NCCL's functions that create a communicator.
#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "clients/nccl/exports/export.h"
#include "clients/nccl/log.h"
#include "clients/nccl/variables.h"

namespace coterie::drop_in {
namespace {

std::vector<int> RanksBelow(int num_ranks) {
  std::vector<int> ranks(num_ranks);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

// As in NCCL, the program gets the handle at once, so that it can poll or abort
// a creation that is under way. Only a call that returns an error takes the
// handle back. `parent` is null for a first communicator.
ncclResult_t Create(ncclComm_t* output, const std::shared_ptr<Comm>& parent,
                    const std::shared_ptr<Comm>& comm, JoinRequest request) {
  *output =
      request.color != NCCL_SPLIT_NOCOLOR ? Comm::MakeHandle(comm) : nullptr;
  const auto form = [parent, comm, request = std::move(request)] {
    comm->Form(request, [&] {
      if (parent != nullptr) parent->CheckNotAborted();
    });
  };
  try {
    return group::AddJob({parent != nullptr ? parent : comm, form, comm});
  } catch (...) {
    // If another thread has aborted it, that thread deletes the handle.
    ncclComm_t handle = std::exchange(*output, nullptr);
    comm->CheckNotAborted();
    Comm::DeleteHandle(handle);
    throw;
  }
}

ncclResult_t Initialize(ncclComm_t* output, const Gpu& gpu, int num_ranks,
                        int rank, const std::vector<ncclUniqueId>& ids,
                        const ncclConfig_t* given) {
  RequireNotNull(output, "comm");
  if (rank < 0 || rank >= num_ranks) {
    Refuse("rank is " + std::to_string(rank) + ", but there are " +
           std::to_string(num_ranks) + " ranks");
  }
  RealPath();  // Without the real NCCL, even a non-blocking call fails at once.
  const auto config = std::make_shared<const Config>(given);
  const RealComm::Call initialize = [=](ncclComm_t, void** created) {
    auto* const real = reinterpret_cast<ncclComm_t*>(created);
    if (ids.size() == 1) {
      return COTERIE_REAL(ncclCommInitRankConfig)(real, num_ranks, ids[0], rank,
                                                  config->get());
    }
    return COTERIE_REAL(ncclCommInitRankScalable)(
        real, num_ranks, rank, ids.size(),
        const_cast<ncclUniqueId*>(ids.data()), config->get());
  };
  const RendezvousConfig rendezvous = {
      .name = {ids[0].internal, sizeof ids[0].internal},
      .slots = RanksBelow(num_ranks),
      .create_real = [=](const Check& check) {
        return RealComm::Create(gpu, nullptr, "ncclCommInitRank", initialize,
                                check);
      }};
  return Create(output, nullptr, std::make_shared<Comm>(gpu, config),
                {rendezvous, /*slot=*/rank, /*color=*/0, /*key=*/rank});
}

// What ncclCommSplit and ncclCommShrink ask for.
struct ChildRequest {
  const char* function;
  std::string kind;  // See Comm::NameChild.
  std::vector<int> slots;
  int color;
  int key;
  // Makes the real NCCL's call.
  std::function<ncclResult_t(ncclComm_t, ncclComm_t*, ncclConfig_t*)> call;
  Check check_parent;
};

// Coterie forms a child as it does any other communicator. The parent's clique
// plays no part, so it may have failed.
ncclResult_t CreateChild(ncclComm_t* output,
                         const std::shared_ptr<Comm>& parent,
                         const ncclConfig_t* given, ChildRequest request) {
  const FormedComm& formed = parent->formed();
  const auto config = std::make_shared<const Config>(given);
  RendezvousConfig rendezvous = {.name = parent->NameChild(request.kind),
                                 .slots = std::move(request.slots),
                                 .check_parent = request.check_parent};
  if (formed.real != nullptr) {
    const RealComm::Call call = [config, call = request.call](ncclComm_t comm,
                                                              void** child) {
      return call(comm, reinterpret_cast<ncclComm_t*>(child), config->get());
    };
    rendezvous.create_real = [parent, call,
                              function = request.function](const Check& check) {
      return RealComm::Create(parent->gpu(), parent->formed().real.get(),
                              function, call, check);
    };
  }
  const auto child = std::make_shared<Comm>(
      parent->gpu(), given != nullptr ? config : parent->config());
  return Create(
      output, parent, child,
      {rendezvous, formed.rank, request.color, request.key, formed.device_id});
}

// Returns the ranks that stay, which must include the caller's.
std::vector<int> ListSurvivors(const FormedComm& parent,
                               const std::vector<int>& excluded) {
  std::vector<int> survivors = RanksBelow(parent.num_ranks);
  for (const int rank : excluded) {
    if (rank == parent.rank || std::erase(survivors, rank) == 0) {
      Refuse("excludeRanksList has " + std::to_string(rank) +
             ", which is the caller's rank, is listed twice or is no rank");
    }
  }
  return survivors;
}

}  // namespace

COTERIE_EXPORT(ncclResult_t, ncclCommInitRankConfig, ncclComm_t* comm,
               int num_ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  return group::Run([&] {
    return Initialize(comm, Gpu::Current(), num_ranks, rank, {id}, config);
  });
}

COTERIE_EXPORT(ncclResult_t, ncclCommInitRank, ncclComm_t* comm, int num_ranks,
               ncclUniqueId id, int rank) {
  return drop_in::ncclCommInitRankConfig(comm, num_ranks, id, rank, nullptr);
}

COTERIE_EXPORT(ncclResult_t, ncclCommInitRankScalable, ncclComm_t* comm,
               int num_ranks, int rank, int num_ids, ncclUniqueId* ids,
               ncclConfig_t* config) {
  return group::Run([&] {
    RequireNotNull(ids, "commIds");
    if (num_ids < 1 || num_ids > num_ranks)
      Refuse("nId must be from 1 to the number of ranks");
    return Initialize(comm, Gpu::Current(), num_ranks, rank,
                      {ids, ids + num_ids}, config);
  });
}

COTERIE_EXPORT(ncclResult_t, ncclCommInitAll, ncclComm_t* comms, int num_ranks,
               const int* ordinals) {
  return group::Run([&] {
    RequireNotNull(comms, "comms");
    if (num_ranks < 0) Refuse("ndev is negative");
    std::vector<Gpu> gpus;
    for (const int rank : RanksBelow(num_ranks))
      gpus.push_back(Gpu::At(ordinals != nullptr ? ordinals[rank] : rank));
    ncclUniqueId id = {};
    ThrowIfRealError(COTERIE_REAL(ncclGetUniqueId)(&id), "ncclGetUniqueId");
    std::fill_n(comms, num_ranks, nullptr);
    group::Start();
    for (int rank = 0; rank < num_ranks; ++rank) {
      group::Run([&] {
        return Initialize(&comms[rank], gpus[rank], num_ranks, rank, {id},
                          nullptr);
      });
    }
    try {
      return group::End();
    } catch (...) {
      for (int rank = 0; rank < num_ranks && comms[rank] != nullptr; ++rank) {
        Comm::Find(comms[rank])->Abort();
        Comm::DeleteHandle(std::exchange(comms[rank], nullptr));
      }
      throw;
    }
  });
}

COTERIE_EXPORT(ncclResult_t, ncclCommSplit, ncclComm_t comm, int color, int key,
               ncclComm_t* child, ncclConfig_t* config) {
  return group::Run([&] {
    const std::shared_ptr<Comm> parent = Comm::Find(comm);
    if (parent == nullptr)
      return COTERIE_FORWARD(ncclCommSplit, comm, color, key, child, config);
    RequireNotNull(child, "newcomm");
    const auto split = [=](ncclComm_t real, ncclComm_t* real_child,
                           ncclConfig_t* copy) {
      return COTERIE_REAL(ncclCommSplit)(real, color, key, real_child, copy);
    };
    const auto check_parent = [parent] {
      const ServedComm* const served = parent->formed().served.get();
      if (served != nullptr && !parent->is_revoked()) served->CheckHealth();
    };
    return CreateChild(
        child, parent, config,
        {"ncclCommSplit", "split", RanksBelow(parent->CheckReady().num_ranks),
         color, key, split, check_parent});
  });
}

COTERIE_EXPORT(ncclResult_t, ncclCommShrink, ncclComm_t comm, int* ranks,
               int num_excluded, ncclComm_t* child, ncclConfig_t* config,
               int flags) {
  return group::Run([&] {
    const std::shared_ptr<Comm> parent = Comm::Find(comm);
    if (parent == nullptr) {
      return COTERIE_FORWARD(ncclCommShrink, comm, ranks, num_excluded, child,
                             config, flags);
    }
    RequireNotNull(child, "newcomm");
    RequireNotNull(ranks, "excludeRanksList");
    if (num_excluded < 1) Refuse("excludeRanksCount must be at least 1");
    const FormedComm& formed = parent->CheckReady();
    std::vector<int> excluded(ranks, ranks + num_excluded);
    std::ranges::sort(excluded);
    const std::vector<int> survivors = ListSurvivors(formed, excluded);
    // The excluded ranks make no call, so each list has its own count.
    std::string kind = "shrink";
    for (const int rank : excluded) kind += "-" + std::to_string(rank);
    // A stream that is held could keep the child from forming.
    if (formed.served != nullptr &&
        ((flags & NCCL_SHRINK_ABORT) != 0 || formed.served->has_failed()))
      parent->Revoke();
    const auto shrink = [=](ncclComm_t real, ncclComm_t* real_child,
                            ncclConfig_t* copy) mutable {
      return COTERIE_REAL(ncclCommShrink)(real, excluded.data(), num_excluded,
                                          real_child, copy, flags);
    };
    return CreateChild(child, parent, config,
                       {"ncclCommShrink", kind, survivors, /*color=*/0,
                        /*key=*/formed.rank, shrink});
  });
}

// The program gets the real NCCL's own handle, on the old ranks and the new.
COTERIE_EXPORT_NEWER(ncclResult_t, ncclCommGrow, ncclComm_t comm, int num_ranks,
                     const ncclUniqueId* id, int rank, ncclComm_t* grown,
                     ncclConfig_t* config) {
  return group::Run([&] {
    const std::string problem = "Coterie does not serve ncclCommGrow";
    if (IsReproducible()) {
      throw Error(ncclInvalidUsage,
                  problem + ", and NCCL would not obey COTERIE_REPRODUCIBLE");
    }
    if (comm != nullptr && IsServed(comm) &&
        Comm::Find(comm)->formed().rank == 0)
      WarnOnce("all ranks of a communicator use NCCL alone, because " +
               problem);
    return COTERIE_FORWARD(ncclCommGrow, comm, num_ranks, id, rank, grown,
                           config);
  });
}

}  // namespace coterie::drop_in
