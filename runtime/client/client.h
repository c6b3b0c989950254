#ifndef COTERIE_RUNTIME_CLIENT_CLIENT_H_
#define COTERIE_RUNTIME_CLIENT_CLIENT_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/clique/clique.h"
#include "runtime/clique/monitor.h"
#include "runtime/core/options.h"
#include "runtime/core/store.h"

namespace coterie {

// What a caller says of a clique. An empty list means its default in coterie.h.
struct CliqueRequest {
  size_t num_devices;
  absl::Span<const int64_t> devices;
  int64_t communication_id;
  absl::Span<const uint64_t> incarnations;
  absl::Span<const int32_t> local_ranks;
  const int32_t* device_ordinals;  // Null, or one for each local rank.
};

// The root of the runtime. What it makes may outlive it. Thread-safe.
class Client {
 public:
  // A null `store` means a built-in one, and a null `log` standard error.
  static absl::StatusOr<Client> Create(absl::Span<const NamedValue> options,
                                       std::unique_ptr<Store> store,
                                       Logger::Sink log);

  // Its backend is never kAuto.
  const Options& options() const { return environment_->options; }
  int num_devices() const { return environment_->backend->num_devices(); }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(
      int device_ordinal) const;

  absl::StatusOr<std::shared_ptr<const Allocation>> Allocate(int device_ordinal,
                                                             size_t size) const;

  // Collective.
  absl::StatusOr<std::shared_ptr<Clique>> CreateClique(
      const CliqueRequest& request) const;

  void Cancel() const;

 private:
  Client() = default;

  absl::StatusOr<CliqueKey> MakeKey(const CliqueRequest& request) const;
  absl::Status CheckOrdinal(absl::string_view field, int device_ordinal) const;

  std::shared_ptr<CliqueEnvironment> environment_;
  std::shared_ptr<Monitor> monitor_ = std::make_shared<Monitor>();
  bool has_private_store_ = false;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIENT_CLIENT_H_
