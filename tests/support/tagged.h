// Tagged transfers whose contents can be checked, and waits for their events.
#ifndef COTERIE_TESTS_SUPPORT_TAGGED_H_
#define COTERIE_TESTS_SUPPORT_TAGGED_H_

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/eventually.h"
#include "tests/support/require.h"

namespace coterie::test {

// Counts of a message that is sent at once, and of one that waits for its
// receive and is more than a ring holds.
inline constexpr size_t kShortCount = 3;
inline constexpr size_t kLongCount = 100'003;

// A send or a receive that has started, with its buffer. A message's elements
// count up from its `first`.
struct Tagged {
  static Tagged Send(Coterie_Communicator* communicator, int peer, int64_t tag,
                     size_t count = kShortCount, int32_t first = 1) {
    Tagged send = {std::vector<int32_t>(count)};
    std::iota(send.data.begin(), send.data.end(), first);
    send.event.reset(client::Communicator_SendTagged(
                         {.communicator = communicator,
                          .send = {send.data.data(), count * sizeof(int32_t)},
                          .count = count,
                          .element_type = COTERIE_TYPE_S32,
                          .peer = peer,
                          .tag = tag})
                         .event);
    return send;
  }

  static Tagged Receive(Coterie_Communicator* communicator, int peer,
                        int64_t tag, size_t count = kShortCount,
                        Coterie_ElementType type = COTERIE_TYPE_S32) {
    Tagged receive = {std::vector<int32_t>(count)};
    receive.event.reset(
        client::Communicator_RecvTagged(
            {.communicator = communicator,
             .recv = {receive.data.data(), count * sizeof(int32_t)},
             .count = count,
             .element_type = type,
             .peer = peer,
             .tag = tag})
            .event);
    return receive;
  }

  void Await(int64_t timeout_ms = 0) const {
    client::Event_Await({.event = event.get(), .timeout_ms = timeout_ms});
  }
  bool IsReady() const {
    return client::Event_IsReady({.event = event.get()}).is_ready;
  }
  int Source() const {
    return client::Event_GetSource({.event = event.get()}).source;
  }

  // Waits, and checks the message.
  void Expect(int32_t first = 1,
              Location location = Location::current()) const {
    Await();
    for (const int32_t element : data) RequireEqual(element, first++, location);
  }

  std::vector<int32_t> data;
  client::Event event;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_TAGGED_H_
