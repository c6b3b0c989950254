// The real NCCL's communicator, which stands behind each of the drop-in's.
#ifndef COTERIE_CLIENTS_NCCL_REAL_COMM_H_
#define COTERIE_CLIENTS_NCCL_REAL_COMM_H_

#include <nccl.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "clients/common/device.h"
#include "clients/nccl/gpu.h"
#include "clients/nccl/waiting.h"

namespace coterie::drop_in {

// NCCL's calls have no deadline. So each call here runs on a thread of its own,
// which the caller abandons if its `check` throws. That thread keeps the
// communicator alive, and later calls are refused. For one thread at a time.
class RealComm : public std::enable_shared_from_this<RealComm> {
 public:
  // One of NCCL's calls, which may write a handle to `output`, even after it
  // has returned. It must own everything else that it uses.
  using Call = std::function<ncclResult_t(ncclComm_t comm, void** output)>;

  // The most bytes that a rank can give to AllGather.
  static constexpr size_t kMaxGatherSize = 2048;

  explicit RealComm(const Gpu& gpu) : gpu_(gpu) {}
  ~RealComm();

  // `call` writes the new communicator to its output. It gets the communicator
  // of `parent`, if there is one. Returns null if the call has made none.
  static std::shared_ptr<RealComm> Create(const Gpu& gpu, RealComm* parent,
                                          const char* function, Call call,
                                          const Check& check);

  // Gives up the caller's share, and waits up to `max_wait` for NCCL to destroy
  // or abort the communicator. NCCL waits for the whole device meanwhile.
  static void End(std::shared_ptr<RealComm> comm, bool aborts,
                  Milliseconds max_wait);

  ncclComm_t handle() const { return handle_; }

  // Returns the call's output once it has finished, even if the communicator is
  // non-blocking.
  void* Run(const char* function, Call call, const Check& check);

  // Collective. All ranks give the same number of bytes. Returns all of them,
  // in the order of the ranks.
  std::string AllGather(const std::string& own, const Check& check);

 private:
  void RunOnThread(std::function<void()> work, const Check& check);
  void Finish(ncclResult_t result, const char* function) const;
  void PauseUnlessAbandoned() const;
  void GatherOnThisThread(std::string& bytes);

  const Gpu gpu_;
  ncclComm_t handle_ = nullptr;
  void* output_ = nullptr;
  std::atomic<bool> is_abandoned_ = false;
  std::atomic<bool> aborts_ = true;
  // AllGather makes these two when it first needs them.
  std::unique_ptr<client::Device> device_;
  client::Device::Memory buffer_;
};

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_REAL_COMM_H_
