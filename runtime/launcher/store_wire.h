// How a TCP store's server and clients address each other, and frame their
// messages. A client first sends the secret. After that, each StoreRequest gets
// one StoreReply.
#ifndef COTERIE_RUNTIME_LAUNCHER_STORE_WIRE_H_
#define COTERIE_RUNTIME_LAUNCHER_STORE_WIRE_H_

#include <netdb.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "runtime/bootstrap/messages.h"
#include "runtime/bootstrap/store.h"

namespace coterie {

// Comes before each message.
using StoreMessageSize = uint32_t;
inline constexpr size_t kMaxStoreMessageSize = Store::kMaxValueSize + (1 << 16);

inline std::string WithSize(const google::protobuf::MessageLite& message) {
  const auto size = static_cast<StoreMessageSize>(message.ByteSizeLong());
  std::string bytes(reinterpret_cast<const char*>(&size), sizeof size);
  message.AppendToString(&bytes);
  return bytes;
}

using SocketAddress = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

inline absl::StatusOr<SocketAddress> ParseSocketAddress(const std::string& host,
                                                        uint32_t port) {
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                          .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &found);
  if (error == 0) return SocketAddress(found, freeaddrinfo);
  return absl::InternalError(
      absl::StrCat("cannot use the address ", host, ": ", gai_strerror(error)));
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_LAUNCHER_STORE_WIRE_H_
