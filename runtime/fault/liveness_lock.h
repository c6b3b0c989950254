// Lets the processes of a machine detect at once that one of them has died.
#ifndef COTERIE_RUNTIME_FAULT_LIVENESS_LOCK_H_
#define COTERIE_RUNTIME_FAULT_LIVENESS_LOCK_H_

#include <pthread.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>

namespace coterie {

// Whether a member of a clique, and so each of its ranks, is still there.
enum class Presence : uint32_t {
  kAlive,   // It is running, though it may be late or stopped by a signal.
  kLeft,    // It has destroyed the clique, or its process has called exit.
  kDead,    // Its process has ended in any other way.
  kSilent,  // It is on another machine, and does not answer.
};

const char* NameOf(Presence presence);

// Shows other processes whether a member is still alive. It is a robust mutex
// in shared memory, which Linux marks when its holder dies. Linux does that
// before it releases the process's memory and descriptors, which can take
// seconds. Unlike a descriptor, the mutex is not kept alive by a forked child.
// Zeroed memory is a valid LivenessLock that is not yet held.
class LivenessLock {
 public:
  // One thread must call both Hold and Release, and stay alive in between. If a
  // sandbox forbids robust mutexes, or the thread already holds thousands, the
  // other processes watch this process's id instead.
  void Hold();
  void Release();

  // The remaining methods are thread-safe, and never wait.

  // Makes the end of this process count as kLeft, and not as kDead.
  void AnnounceExit();
  // Checks whether the holder's process has ended, and updates presence().
  void Probe();
  Presence presence() const;
  // False until Hold has been called. Until then, a probe shows nothing.
  bool has_been_held() const { return state_ != kUnheld; }
  // Returns the holder's process id, or 0 unless the holder is known to be in
  // this process's PID namespace.
  pid_t process() const;

 private:
  enum State : uint32_t { kUnheld, kHeld, kExiting, kLeft, kDead };

  void NoteEnd();

  // Hold sets the other fields before `state_` leaves kUnheld. After that, only
  // `state_` and `mutex_` change.
  std::atomic<State> state_;
  bool has_mutex_;
  pid_t process_;
  uint64_t id_namespace_;  // The PID namespace of `process_`, or 0 if unknown.
  bool is_id_watched_;
  pthread_mutex_t mutex_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_LIVENESS_LOCK_H_
