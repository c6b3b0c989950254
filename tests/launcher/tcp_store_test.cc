// The store that rank 0 of a launched job serves, on loopback.
#include "runtime/launcher/tcp_store.h"

#include <gtest/gtest.h>

#include <string>

#include "runtime/launcher/store_server.h"
#include "tests/support/eventually.h"

namespace coterie {
namespace {

TEST(TcpStore, KeepsTheFirstValueUntilItIsForgotten) {
  const auto server = StoreServer::Start("127.0.0.1", 2).value();
  const auto first = ConnectToTcpStore(server->address()).value();
  const auto second = ConnectToTcpStore(server->address()).value();
  EXPECT_EQ(second->TryGet("key").value(), std::nullopt);
  // The long value fills the sockets' buffers in both directions.
  for (const std::string& value : {std::string(), std::string(20 << 20, 'x')}) {
    EXPECT_TRUE(first->Put("key", value).ok());
    EXPECT_TRUE(second->Put("key", "later").ok());
    EXPECT_TRUE(second->TryGet("key").value() == value);
    second->Forget("key");
    EXPECT_EQ(first->TryGet("key").value(), std::nullopt);
  }
}

TEST(TcpStore, AdmitsOnlyItsClients) {
  const auto server = StoreServer::Start("127.0.0.1", 1).value();
  messages::StoreAddress of_another_job = server->address();
  of_another_job.set_secret(RandomToken());
  EXPECT_TRUE(absl::IsUnavailable(
      ConnectToTcpStore(of_another_job).value()->Put("key", "value")));

  auto store = ConnectToTcpStore(server->address()).value();
  EXPECT_EQ(store->TryGet("key").value(), std::nullopt);
  EXPECT_EQ(server->num_connected(), 1);
  // With all its clients there, the server has stopped listening.
  EXPECT_TRUE(
      absl::IsUnavailable(ConnectToTcpStore(server->address()).status()));
  store.reset();
  test::Eventually([&] { return server->num_connected() == 0; });
}

}  // namespace
}  // namespace coterie
