// The cliques of a store share one poll, and no failure goes unheard.
#include "runtime/fault/failure_alarm.h"

#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/bootstrap/memory_store.h"
#include "tests/support/eventually.h"

namespace coterie {
namespace {

using test::Eventually;

// One client's way to a store that it shares with other clients.
class AlarmClient final : public Store {
 public:
  explicit AlarmClient(std::shared_ptr<Store> server)
      : server_(std::move(server)) {}

  absl::Status Put(const std::string& key, absl::string_view value) override {
    if (before_put) std::exchange(before_put, nullptr)();
    return server_->Put(key, value);
  }
  Lookup TryGet(const std::string& key) override {
    ++num_gets;
    if (absl::Status status = before_get(); !status.ok()) return status;
    return server_->TryGet(key);
  }

  std::atomic<int> num_gets = 0;
  std::function<absl::Status()> before_get = absl::OkStatus;
  std::function<void()> before_put;  // Runs once.

 private:
  const std::shared_ptr<Store> server_;
};

// A member of a clique, with a client of its own, that has joined the log.
struct AlarmMember {
  AlarmMember(const std::shared_ptr<Store>& server, const std::string& clique)
      : client(std::make_shared<AlarmClient>(server)),
        alarm(client, clique, [this] { ++num_wakes; }) {
    EXPECT_TRUE(alarm.Poll());
    client->num_gets = 0;
  }

  std::shared_ptr<AlarmClient> client;
  std::atomic<int> num_wakes = 0;
  FailureAlarm alarm;
};

class FailureAlarms : public testing::Test {
 protected:
  void Raise(const std::string& clique) const {
    EXPECT_TRUE(AlarmMember(server_, clique).alarm.Raise().ok());
  }
  bool HasEntry(int index) const {
    return server_->TryGet(absl::StrCat("coterie/shared/alarm/", index))
        ->has_value();
  }

  const std::shared_ptr<Store> server_ = std::make_shared<MemoryStore>();
};

TEST_F(FailureAlarms, ShareOnePollAndWakeOnlyTheFailedClique) {
  Raise("7");  // An earlier job has left this.
  std::list<AlarmMember> members;
  for (int i = 0; i < 200; ++i) members.emplace_back(server_, absl::StrCat(i));
  const Clock::time_point start = Clock::now();
  int num_gets = 0;
  for (AlarmMember& member : members) {
    EXPECT_FALSE(member.alarm.Poll());
    num_gets += member.client->num_gets;
  }
  EXPECT_GE(num_gets, 1);
  EXPECT_LE(num_gets,
            1 + 2 * (Clock::now() - start) / FailureAlarm::kPollPeriod);

  Raise("199");
  Eventually([&] {
    EXPECT_FALSE(members.front().alarm.Poll());
    return members.back().num_wakes == 1;
  });
  for (AlarmMember& member : members)
    EXPECT_EQ(member.alarm.Poll(), &member == &members.back());
}

TEST_F(FailureAlarms, OfAnotherStoreArePolledApart) {
  AlarmMember elsewhere(std::make_shared<MemoryStore>(), "a");
  AlarmMember member(server_, "a");
  Raise("a");
  EXPECT_FALSE(elsewhere.alarm.Poll());
  EXPECT_TRUE(member.alarm.Poll());
  EXPECT_EQ(elsewhere.num_wakes, 0);
}

TEST_F(FailureAlarms, AreHeardWhileAnotherClientStalls) {
  AlarmMember stalled(server_, "a");
  AlarmMember member(server_, "b");
  std::future<bool> poll;
  std::promise<void> resume;
  stalled.client->before_get = [resumed = resume.get_future().share()] {
    resumed.wait();
    return absl::UnavailableError("it has stalled");
  };
  poll = std::async(std::launch::async, [&] { return stalled.alarm.Poll(); });
  Eventually([&] { return stalled.client->num_gets == 1; });
  Raise("b");
  Eventually([&] { return member.alarm.Poll(); });
  resume.set_value();
}

TEST_F(FailureAlarms, AreHeardThoughAFailingClientAlwaysAsksFirst) {
  AlarmMember failing(server_, "a");
  AlarmMember member(server_, "b");
  failing.client->before_get = [] { return absl::UnavailableError("down"); };
  Raise("b");
  for (int period = 0; period < 2; ++period) {
    if (period > 0) std::this_thread::sleep_for(FailureAlarm::kPollPeriod / 2);
    failing.alarm.Poll();
    member.alarm.Poll();
  }
  EXPECT_EQ(member.num_wakes, 1);
}

TEST_F(FailureAlarms, AreHeardAfterLosingTheirKeyToAnotherClique) {
  AlarmMember raiser(server_, "a");
  AlarmMember member(server_, "a");
  raiser.client->before_put = [&] { Raise("b"); };
  ASSERT_TRUE(raiser.alarm.Raise().ok());
  EXPECT_TRUE(member.alarm.Poll());
}

TEST_F(FailureAlarms, OfManyCliquesAreNotAllRead) {
  AlarmMember member(server_, "a");
  for (int i = 0; i < 200; ++i) Raise(i == 100 ? "a" : "b");
  EXPECT_TRUE(member.alarm.Poll());
  EXPECT_LT(member.client->num_gets, 30);
}

TEST_F(FailureAlarms, AreRaisedOnceForAllTheMembersOfAClique) {
  AlarmMember first(server_, "a");
  AlarmMember second(server_, "a");
  ASSERT_TRUE(first.alarm.RaiseUnlessRaised().ok());
  ASSERT_TRUE(second.alarm.RaiseUnlessRaised().ok());
  EXPECT_TRUE(HasEntry(0));
  EXPECT_FALSE(HasEntry(1));
}

}  // namespace
}  // namespace coterie
