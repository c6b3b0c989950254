// Waits for conditions that nothing can signal.
#ifndef COTERIE_TESTS_SUPPORT_EVENTUALLY_H_
#define COTERIE_TESTS_SUPPORT_EVENTUALLY_H_

#include <chrono>
#include <thread>

#include "tests/support/require.h"

namespace coterie::test {

// Returns once `holds()`, or fails after half a minute.
template <typename Condition>
void Eventually(Condition holds, Location location = Location::current()) {
  using std::chrono::steady_clock;
  const auto give_up = steady_clock::now() + std::chrono::seconds(30);
  while (!holds()) {
    if (steady_clock::now() > give_up) Fail("it never happened", location);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_EVENTUALLY_H_
