#include "tests/support/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tests/support/require.h"

namespace coterie::test {
namespace {

constexpr size_t kMaxPacketSize = 8192;

}  // namespace

std::pair<Channel, Channel> Channel::MakePair() {
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) ==
          0);
  return {Channel(ends[0]), Channel(ends[1])};
}

Channel::~Channel() {
  if (socket_ >= 0) close(socket_);
}

void Channel::Send(const Message& message) const {
  const std::string packet = static_cast<char>(message.kind) + message.text;
  TEMP_FAILURE_RETRY(send(socket_, packet.data(),
                          std::min(packet.size(), kMaxPacketSize),
                          MSG_NOSIGNAL));
}

Message Channel::Receive() const {
  std::array<char, kMaxPacketSize> packet{};
  const ssize_t size =
      TEMP_FAILURE_RETRY(recv(socket_, packet.data(), packet.size(), 0));
  if (size <= 0) return {Message::kClosed};
  return {static_cast<Message::Kind>(packet[0]),
          std::string(&packet[1], size - 1)};
}

}  // namespace coterie::test
