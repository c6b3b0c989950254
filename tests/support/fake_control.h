// How tests steer and question the fakes that the plugin has loaded.
#ifndef COTERIE_TESTS_SUPPORT_FAKE_CONTROL_H_
#define COTERIE_TESTS_SUPPORT_FAKE_CONTROL_H_

#include <dlfcn.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "tests/support/fake_queries.h"

// A function of fake_queries.h. The fake NCCL brings the fake driver with it.
#define COTERIE_FAKE(function)           \
  reinterpret_cast<decltype(&function)>( \
      dlsym(dlopen("libnccl.so.2", RTLD_NOW), #function))

namespace coterie::test {

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ~ScopedVariable() {
    if (before_) {
      setenv(name_, before_->c_str(), 1);
    } else {
      unsetenv(name_);
    }
  }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_FAKE_CONTROL_H_
