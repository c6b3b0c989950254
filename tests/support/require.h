// Checks that throw. A rank that has failed must stop at once, however deep in
// a helper it is, and may be in another process than GoogleTest's report.
#ifndef COTERIE_TESTS_SUPPORT_REQUIRE_H_
#define COTERIE_TESTS_SUPPORT_REQUIRE_H_

#include <cstdint>
#include <functional>
#include <source_location>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "coterie/coterie.hpp"

#define REQUIRE(...) ::coterie::test::Require((__VA_ARGS__), #__VA_ARGS__)

namespace coterie::test {

inline constexpr Coterie_Code kInvalid = COTERIE_CODE_INVALID_ARGUMENT;

using Location = std::source_location;

// Thrown on every rank, with the reason, by a test that cannot run here.
class Skip : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Parts>
std::string Cat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

[[noreturn]] void Fail(const std::string& message,
                       Location location = Location::current());

void Require(bool holds, const char* condition,
             Location location = Location::current());

template <typename Actual, typename Expected>
void RequireEqual(const Actual& actual, const Expected& expected,
                  Location location = Location::current()) {
  if (actual == expected) return;
  Fail(Cat("got ", actual, ", expected ", expected), location);
}

// `call` must throw the plugin's error `code`, with each of `mentions` in its
// message. Returns that error.
client::Error RequireError(Coterie_Code code,
                           const std::vector<std::string>& mentions,
                           const std::function<void()>& call,
                           Location location = Location::current());

// `error` must blame exactly `ranks`, both as data and in its message.
void RequireBlame(const client::Error& error, const std::vector<int32_t>& ranks,
                  Location location = Location::current());

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_REQUIRE_H_
