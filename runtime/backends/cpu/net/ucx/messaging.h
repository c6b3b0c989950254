// Sends and receives UCX's active messages, through one UCX worker.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_MESSAGING_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_MESSAGING_H_

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backends/cpu/net/ucx/library.h"

namespace coterie::ucx {

// One rank's UCX worker, with at most one endpoint for each peer. It listens
// from Open until its destruction. No method waits for a peer. One thread at a
// time may use it.
//
// Both ranks of a pair must connect, and the first message each way must be a
// short greeting.
class Messaging {
 public:
  // The longest message that TCP carries in one piece.
  static constexpr size_t kMaxMessageSize = (size_t{256} << 10) + 256;

  // Progress, Send and the destructor call these. They must not call back.
  class Listener {
   public:
    // Anyone on the network may have sent the message. Its bytes have no
    // alignment, and are valid only during the call.
    virtual void OnMessage(const std::byte* data, size_t size) = 0;
    // UCX has finished with the message that Send was given with `cookie`.
    virtual void OnSent(void* cookie) = 0;
    // The connection has failed or could not be made. Disconnect must follow.
    virtual void OnBroken(int peer) = 0;

   protected:
    ~Listener() = default;
  };

  // What Send needs for as long as a message is under way.
  struct SendState {
    Messaging* sender;
  };

  // `devices` is from ChooseDevices. `listener` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Messaging>> Open(
      const std::string& library_path, const std::string& devices,
      int num_peers, Listener& listener);
  // Breaks off every connection, and drops the messages that are still queued.
  ~Messaging();

  const Library& library() const { return *library_; }
  // What other ranks pass to Connect.
  const std::string& address() const { return address_; }

  // Starts to connect. Messages to the peer are queued until that is done.
  absl::Status Connect(int peer, const std::string& address);
  void Disconnect(int peer);

  // `state` is the cookie for OnSent, and it and `data` must stay until then.
  // Messages to one peer keep their order.
  void Send(int peer, const std::byte* data, size_t size, SendState& state);

  // The listener calls this for the first two messages from `peer`.
  void NoteEarlyMessage(int peer);

  // Returns whether anything has happened.
  bool Progress();
  // Makes descriptor() readable as soon as Progress has something to do.
  // Returns false if it has something to do now.
  bool Arm() { return library_->ucp_worker_arm(worker_) != Status::kBusy; }
  int descriptor() const { return descriptor_; }

 private:
  // UCX exchanges its own wireup messages before the first send that cannot
  // complete at once. Version 1.13 aborts the process if a connection ends
  // while its wireup reply still waits for TCP to connect. So there the
  // greetings go without wireup, and other messages are held until both
  // greetings have passed, which shows that both ends are connected.
  struct Handshake {
    struct Held {
      const std::byte* data;
      size_t size;
      SendState* state;
    };

    std::vector<Held> held;
    bool has_greeted = false;
    bool has_begun_wireup = false;
    int num_received = 0;
  };

  Messaging(int num_peers, Listener& listener)
      : listener_(listener), endpoints_(num_peers) {}

  absl::Status CreateWorker(const std::string& library_path,
                            const std::string& devices);
  // Returns false if `mode` is kOnlyAtOnce and UCX has not taken the message.
  bool TrySend(int peer, const Handshake::Held& message, uint32_t mode);
  // Returns whether it has sent anything.
  bool SendHeld(int peer, Handshake& handshake);

  Listener& listener_;
  const Library* library_ = nullptr;
  Worker* worker_ = nullptr;
  std::string address_;
  int descriptor_ = -1;
  std::vector<Endpoint*> endpoints_;     // By peer.
  std::map<int, Handshake> handshakes_;  // Those under way, by peer.
  int num_closing_ = 0;
};

}  // namespace coterie::ucx

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_MESSAGING_H_
