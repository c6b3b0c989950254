// Shared ownership of an object that its holder keeps alive but never reads.
#ifndef COTERIE_RUNTIME_BASE_RESOURCE_H_
#define COTERIE_RUNTIME_BASE_RESOURCE_H_

#include <memory>
#include <utility>
#include <vector>

namespace coterie {

// Keeps memory, a mapping or a driver handle alive while work may still use it.
// Copies share ownership as with shared_ptr, and the last copy frees the
// object.
class Resource {
 public:
  // Observes a resource without keeping it alive, like a weak_ptr.
  class Weak {
   public:
    explicit Weak(const Resource& resource) : owner_(resource.owner_) {}

    bool is_freed() const { return owner_.expired(); }
    // Returns the resource, or an empty Resource if it has been freed.
    Resource Lock() const { return owner_.lock(); }

   private:
    std::weak_ptr<const void> owner_;
  };

  Resource() = default;
  // NOLINTBEGIN(google-explicit-constructor): any owner converts, as to a base.
  template <typename T>
  Resource(std::shared_ptr<T> owner) : owner_(std::move(owner)) {}
  template <typename T, typename Deleter>
  Resource(std::unique_ptr<T, Deleter> owner) : owner_(std::move(owner)) {}
  // NOLINTEND(google-explicit-constructor)

  // An arbitrary order, so that a set can hold each resource once.
  bool operator<(const Resource& other) const {
    return owner_.owner_before(other.owner_);
  }

 private:
  std::shared_ptr<const void> owner_;
};

using Resources = std::vector<Resource>;

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_RESOURCE_H_
