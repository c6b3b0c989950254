// Hands NCCL's calls to one communicator of the plugin.
#ifndef COTERIE_CLIENTS_NCCL_LAUNCHER_H_
#define COTERIE_CLIENTS_NCCL_LAUNCHER_H_

#include <span>
#include <vector>

#include "clients/nccl/call.h"
#include "clients/nccl/gpu.h"
#include "coterie/coterie.hpp"

namespace coterie::drop_in {

// For one thread at a time.
class Launcher {
 public:
  // `communicator` must outlive the launcher.
  Launcher(Coterie_Communicator* communicator, const Gpu& gpu, int num_ranks)
      : communicator_(communicator), gpu_(gpu), num_ranks_(num_ranks) {}

  // Puts the calls on `stream` as one group, whatever streams they name. They
  // must have passed CheckCall, and may be changed.
  void Launch(std::span<Call> calls, CUstream stream);

 private:
  size_t InputSize(const Call& call) const;
  size_t OutputSize(const Call& call) const;
  bool IsAllToAllInPlace(const Call& call) const;
  bool MustPrepareInTurn(std::span<const Call> calls) const;
  void PrepareInput(Call& call);
  void CopyInput(Call& call, size_t size);
  void* AddScratch(size_t size);
  bool TryTogether(std::span<const Call> calls);
  void LaunchApart(std::span<const Call> calls);
  void LaunchInTurn(std::span<Call> calls);
  void LaunchTransfers(std::span<const Call> calls);
  void RecordGroup(std::span<const Call> calls);
  void Submit(const Call& call);
  const Coterie_ConstBuffer* ListInputs(const Call& call);
  const Coterie_Buffer* ListOutputs(const Call& call);

  Coterie_Communicator* const communicator_;
  const Gpu gpu_;
  const int num_ranks_;
  // The rest belong to the current launch. The lists keep their capacity.
  CUstream stream_ = nullptr;
  std::vector<Scratch> scratch_;
  std::vector<Coterie_ConstBuffer> inputs_;
  std::vector<Coterie_Buffer> outputs_;
};

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_LAUNCHER_H_
