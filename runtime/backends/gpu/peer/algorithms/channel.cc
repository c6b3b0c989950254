// The point-to-point (P2P) algorithm, which runs sends, receives and the uneven
// all-to-all with the kernel of kernels/p2p.h. Users know it by the name
// `channel`. Despite that name, it uses neither the arena's channels nor the
// class Channel.
#ifdef COTERIE_KERNEL  // The device code. See meson.build.

#include "runtime/backends/gpu/peer/kernels/p2p.h"
#include "runtime/backends/gpu/peer/kernels/p2p_small.h"

namespace coterie::peer {

COTERIE_NARROW_KERNEL(few_transfers, FewTransfers, RunTransfers<Gpu>)
COTERIE_NARROW_KERNEL(many_transfers, ManyTransfers, RunTransfers<Gpu>)
COTERIE_KERNEL(small_transfers, SmallTransferParams, RunSmallTransfers<Gpu>)

}  // namespace coterie::peer

#else  // The host code.

#include <algorithm>

#include "runtime/backends/gpu/peer/algorithms/channel.h"

namespace coterie::peer {
namespace {

const Kernel<FewTransfers> kFewTransfers("few_transfers");
const Kernel<ManyTransfers> kManyTransfers("many_transfers");
const Kernel<SmallTransferParams> kSmallTransfers("small_transfers");

// A route is the transfers with one peer in one direction. This range says
// which transfers one launch takes from each route, by their position in the
// route.
struct TransferRange {
  size_t first;
  size_t end;
};

int RouteOf(const Transfer& transfer) {
  return 2 * transfer.peer + (transfer.is_send ? 0 : 1);
}

// Sorts the `transfers` within `range` by route, and fills in the kernel's
// `routes` and `works`. Returns how many entries it has written to `works`,
// which must have room.
size_t DescribeTransfers(const Plan& plan, absl::Span<const Transfer> transfers,
                         TransferRange range, Routes& routes, P2pWork* works) {
  size_t lengths[2 * kMaxRanks] = {};
  for (const Transfer& transfer : transfers) ++lengths[RouteOf(transfer)];

  Route* route_of[2 * kMaxRanks] = {};
  uint16_t num_works = 0;
  routes.count = 0;
  for (int index = 0; index < 2 * plan.geometry.num_ranks; ++index) {
    if (lengths[index] <= range.first) continue;
    route_of[index] = &routes.at[routes.count++];
    *route_of[index] = {num_works, num_works, static_cast<uint8_t>(index / 2),
                        index % 2 == 0};
    num_works += std::min(lengths[index], range.end) - range.first;
  }

  size_t places[2 * kMaxRanks] = {};
  for (const Transfer& transfer : transfers) {
    const size_t place = places[RouteOf(transfer)]++;
    if (place < range.first || place >= range.end) continue;
    Route& route = *route_of[RouteOf(transfer)];
    P2pWork& work = works[route.end_work++];
    work = plan.PlanTransfer(transfer.signature.bytes());
    work.data = transfer.data;
    work.type = transfer.signature.type;
    route.num_stripes = std::max(route.num_stripes, work.num_stripes);
  }

  uint32_t num_stripes = 0;
  for (int i = 0; i < routes.count; ++i)
    num_stripes += routes.at[i].num_stripes;
  routes.num_workers = std::min(num_stripes, plan.max_blocks);
  return num_works;
}

bool IsShort(const Transfer& transfer) {
  return transfer.signature.bytes() <= LLCell::kCapacity;
}

// Returns whether the kernel of p2p_small.h can run these short `transfers`,
// and if so fills in `params`.
bool DescribeSmallTransfers(const Plan& plan,
                            absl::Span<const Transfer> transfers,
                            SmallTransferParams& params) {
  if (transfers.size() >
      std::min<size_t>(SmallTransferParams::kCapacity, plan.max_blocks))
    return false;
  uint32_t routes = 0;
  SmallTransferParams::Work* work = params.works;
  for (const Transfer& transfer : transfers) {
    const uint32_t route = 1U << RouteOf(transfer);
    if ((routes & route) != 0) return false;
    routes |= route;
    *work++ = {transfer.data, static_cast<uint32_t>(transfer.signature.bytes()),
               transfer.signature.type, static_cast<uint8_t>(transfer.peer),
               transfer.is_send};
  }
  return true;
}

// Launches a collective that is made of sends and receives, which is the uneven
// all-to-all.
absl::Status LaunchPairwise(Launcher& launcher, const CollectiveView& view) {
  if (view.num_ranks() == 1) return launcher.LaunchCheck({view.signature()});
  return LaunchTransfers(launcher, view.transfers(), view.signature());
}

}  // namespace

absl::Status LaunchTransfers(Launcher& launcher,
                             absl::Span<const Transfer> transfers,
                             const Signature& signature) {
  if (!std::ranges::all_of(transfers, IsShort)) {
    COTERIE_RETURN_IF_ERROR(launcher.EnsureBulk());
  } else if (SmallTransferParams small = {};
             signature.operation == Operation{} &&
             DescribeSmallTransfers(launcher.plan(), transfers, small)) {
    return launcher.LaunchUnchecked(kSmallTransfers, small, transfers.size());
  }
  size_t num_left = transfers.size();
  const auto launch = [&]<typename Params>(Kernel<Params> kernel,
                                           TransferRange range) {
    Params params = {.signature = signature, .bulk = launcher.bulk()};
    num_left -= DescribeTransfers(launcher.plan(), transfers, range,
                                  params.routes, params.works);
    const uint32_t num_workers = params.routes.num_workers;
    return signature.operation == Operation{}
               ? launcher.LaunchUnchecked(kernel, params, num_workers)
               : launcher.Launch(kernel, params, signature, num_workers);
  };
  if (num_left <= FewTransfers::kMaxWorks)
    return launch(kFewTransfers, {0, num_left});
  if (num_left <= ManyTransfers::kMaxWorks)
    return launch(kManyTransfers, {0, num_left});
  // The transfers need several launches. Each launch takes a fixed number from
  // every route, so that the sender and the receiver put a transfer in the same
  // launch.
  constexpr size_t kLength = ManyTransfers::kMaxWorks / kMaxRoutes;
  for (size_t first = 0; num_left > 0; first += kLength)
    COTERIE_RETURN_IF_ERROR(launch(kManyTransfers, {first, first + kLength}));
  return absl::OkStatus();
}

const PeerAlgorithm kChannelAlgorithm({.name = "channel", .serves = IsPairwise},
                                      LaunchPairwise,
                                      PeerAlgorithm::EmptyCalls::kLaunch);

}  // namespace coterie::peer

#endif  // COTERIE_KERNEL
