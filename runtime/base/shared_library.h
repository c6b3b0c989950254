#ifndef COTERIE_RUNTIME_BASE_SHARED_LIBRARY_H_
#define COTERIE_RUNTIME_BASE_SHARED_LIBRARY_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"

// The name of a function after macros have versioned it.
#define COTERIE_SYMBOL_NAME(function) #function

namespace coterie {

// A library loaded at run time, and never unloaded.
class SharedLibrary {
 public:
  // Reuses a library of that name that is in the process already.
  static absl::StatusOr<SharedLibrary> Open(const std::string& name);

  // The file that was loaded.
  const std::string& path() const { return path_; }

  template <typename Function>
  absl::Status Find(const char* symbol, Function*& function) const {
    absl::StatusOr<void*> address = Find(symbol);
    function = reinterpret_cast<Function*>(address.value_or(nullptr));
    return std::move(address).status();
  }

 private:
  SharedLibrary(void* handle, std::string path)
      : handle_(handle), path_(std::move(path)) {}

  absl::StatusOr<void*> Find(const char* symbol) const;

  void* handle_;
  std::string path_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_SHARED_LIBRARY_H_
