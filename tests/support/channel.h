// The line between a rank and the thread that runs the tests. It is a socket
// even for a rank that is a thread, so threads and processes behave alike.
#ifndef COTERIE_TESTS_SUPPORT_CHANNEL_H_
#define COTERIE_TESTS_SUPPORT_CHANNEL_H_

#include <cstdint>
#include <string>
#include <utility>

namespace coterie::test {

struct Message {
  enum Kind : uint8_t {
    kClosed,   // The other end is gone.
    kRun,      // To a rank, with a test's name.
    kBarrier,  // From a rank: it has arrived. To a rank: all have.
    kPassed,
    kSkipped,  // With the reason.
    kFailed,   // With the reason.
  };

  Kind kind = kClosed;
  std::string text;
};

class Channel {
 public:
  static std::pair<Channel, Channel> MakePair();

  // Takes ownership of `socket`.
  explicit Channel(int socket) : socket_(socket) {}
  Channel(Channel&& other) noexcept
      : socket_(std::exchange(other.socket_, -1)) {}
  ~Channel();

  // A message to a closed end is dropped; the next Receive tells.
  void Send(const Message& message) const;
  Message Receive() const;

  int socket() const { return socket_; }

 private:
  int socket_;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_CHANNEL_H_
