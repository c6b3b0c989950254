// Runs a program's local steps on a CpuStream, or at once if there is no
// stream.
#include "runtime/backends/cpu/common/cpu_queue.h"

#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "runtime/backends/cpu/common/cpu_stream.h"

namespace coterie::cpu {
namespace {

class CpuQueue final : public DeviceQueue {
 public:
  explicit CpuQueue(int num_marks) : marks_(num_marks) {}

  absl::Status CheckTarget(const LaunchTarget& target,
                           bool /*wants_event*/) const override {
    return cpu::CheckTarget(target);
  }

  absl::Status Copy(const LocalCopy& copy,
                    const LaunchTarget& target) override {
    InTurn([copy] { RunCopy(copy); }, target);
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<const std::byte>> Stage(
      absl::string_view bytes) override {
    const auto staged = std::make_shared<std::string>(bytes);
    return std::shared_ptr<const std::byte>(
        staged, reinterpret_cast<const std::byte*>(staged->data()));
  }

  absl::Status Upload(const LocalCopy& from_staged,
                      const LaunchTarget& target) override {
    return Copy(from_staged, target);
  }

  void Call(std::function<void(void*)> work,
            const LaunchTarget& target) override {
    InTurn([work = std::move(work)] { work(nullptr); }, target);
  }

  absl::Status Mark(int mark, const LaunchTarget& target) override {
    marks_[mark] = *Finish(absl::OkStatus, target);
    return absl::OkStatus();
  }

  // This wait needs no deadline, because the work before the mark has its own.
  absl::Status AwaitMark(int mark, const LaunchTarget& target) override {
    InTurn([event = marks_[mark]] { event->Await(kForever); }, target);
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<Event>> Finish(
      std::function<absl::Status()> outcome,
      const LaunchTarget& target) override {
    auto event = std::make_shared<SettableEvent>();
    InTurn([event, outcome = std::move(outcome)] { event->Set(outcome()); },
           target);
    return event;
  }

 private:
  template <typename Work>
  static void InTurn(Work work, const LaunchTarget& target) {
    if (target.stream == nullptr) return work();
    static_cast<CpuStream*>(target.stream)->Enqueue([work = std::move(work)] {
      work();
      return absl::OkStatus();
    });
  }

  std::vector<std::shared_ptr<Event>> marks_;
};

}  // namespace

absl::Status CheckTarget(const LaunchTarget& target) {
  if (target.cuda_stream != nullptr)
    return absl::InvalidArgumentError(
        "launch.cuda_stream is set, but the backend is host");
  if (target.stream == nullptr) return absl::OkStatus();
  if (target.stream->cuda_stream() != nullptr)
    return absl::InvalidArgumentError(
        "launch.stream is a GPU's, but the backend is host");
  return static_cast<CpuStream*>(target.stream)->Prepare();
}

void RunCopy(const LocalCopy& copy) {
  if (copy.from == nullptr) {
    std::memset(copy.to, 0, copy.size);
  } else {
    std::memcpy(copy.to, copy.from, copy.size);
  }
}

std::unique_ptr<DeviceQueue> CreateQueue(int num_marks) {
  return std::make_unique<CpuQueue>(num_marks);
}

}  // namespace coterie::cpu
