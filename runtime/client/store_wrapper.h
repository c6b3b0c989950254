// The base class of stores that add behaviour to another store.
#ifndef COTERIE_RUNTIME_CLIENT_STORE_WRAPPER_H_
#define COTERIE_RUNTIME_CLIENT_STORE_WRAPPER_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/store.h"

namespace coterie {

// Forwards every call to the inner store, except PutFirst, which goes through
// the wrapper's own Put and TryGet.
class StoreWrapper : public Store {
 public:
  absl::Status Put(const std::string& key, absl::string_view value) override {
    return inner_->Put(key, value);
  }
  Lookup TryGet(const std::string& key) override { return inner_->TryGet(key); }
  Lookup Get(const std::string& key, Duration timeout) override {
    return inner_->Get(key, timeout);
  }
  Waiting waiting() const override { return inner_->waiting(); }
  void Forget(const std::string& key) override { inner_->Forget(key); }

  std::shared_ptr<Store> WithDeadline(const Deadline& deadline,
                                      const CancellationToken& token) override {
    return Wrap(inner_->WithDeadline(deadline, token));
  }

  absl::StatusOr<std::shared_ptr<Store>> OpenNamespace(
      const std::string& name, std::optional<int> rank) override {
    COTERIE_ASSIGN_OR_RETURN(auto opened, inner_->OpenNamespace(name, rank));
    return Wrap(std::move(opened));
  }
  void KeepAlive() override { inner_->KeepAlive(); }
  std::optional<pid_t> FindRankHolder() override {
    return inner_->FindRankHolder();
  }

 protected:
  explicit StoreWrapper(std::shared_ptr<Store> inner)
      : inner_(std::move(inner)) {}

 private:
  // Wraps a namespace or a view of the inner store in the same way as this
  // store.
  virtual std::shared_ptr<Store> Wrap(std::shared_ptr<Store> store) const = 0;

  const std::shared_ptr<Store> inner_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIENT_STORE_WRAPPER_H_
