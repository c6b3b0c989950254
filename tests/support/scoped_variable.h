#ifndef COTERIE_TESTS_SUPPORT_SCOPED_VARIABLE_H_
#define COTERIE_TESTS_SUPPORT_SCOPED_VARIABLE_H_

#include <cstdlib>
#include <optional>
#include <string>

namespace coterie::test {

// Sets an environment variable while it lives. Null unsets it.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_value_ = old;
    Set(value);
  }
  ScopedVariable(const char* name, const std::string& value)
      : ScopedVariable(name, value.c_str()) {}
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { Set(old_value_ ? old_value_->c_str() : nullptr); }

 private:
  void Set(const char* value) const {
    value == nullptr ? unsetenv(name_) : setenv(name_, value, /*replace=*/1);
  }

  const char* name_;
  std::optional<std::string> old_value_;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_SCOPED_VARIABLE_H_
