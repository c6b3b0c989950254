// Keeps a rank's memory bound to a multicast object until no rank can use the
// object any more.
//
// A multimem access reaches the memory of every GPU in the team, and may fault
// if any of them has unbound. The driver also unbinds when the binding process
// releases the object or the memory. So a rank that has finished keeps all of
// them, in the background, until every other rank has finished or died.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_UNBINDING_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_UNBINDING_H_

#include <functional>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/base/posix.h"
#include "runtime/base/resource.h"

namespace coterie::gpu {

// A barrier that ranks pass once, without waiting. It needs neither the clique
// nor the store, which may be gone by then. It is a pipe that nobody reads:
// each rank writes one byte and closes its end, and Linux closes the end of a
// rank that dies. The bytes serve when a forked child keeps an end open.
class DepartureBarrier {
 public:
  // One rank calls this, and passes the descriptors to the other ranks.
  static absl::StatusOr<DepartureBarrier> Create(int num_ranks);

  DepartureBarrier(UniqueFd reader, UniqueFd writer, int num_ranks)
      : reader_(std::move(reader)),
        writer_(std::move(writer)),
        num_ranks_(num_ranks) {}

  int reader() const { return reader_.get(); }
  int writer() const { return writer_.get(); }

  // Later calls do nothing.
  void Depart();
  bool HaveAllDeparted() const;

 private:
  UniqueFd reader_;
  UniqueFd writer_;
  int num_ranks_;
};

// Takes `binding`, whose destruction unbinds, and returns a resource that
// stands for this rank's use of it. This rank departs once the result is freed
// and `is_running` returns false. `binding` is freed once all ranks have
// departed. No call waits for that, except that a process's exit waits for up
// to two seconds. Thread-safe.
Resource UnbindAfterAllRanks(Resource binding, DepartureBarrier barrier,
                             std::function<bool()> is_running);

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_MULTICAST_UNBINDING_H_
