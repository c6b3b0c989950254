// Implements LivenessLock, with a robust mutex or else by process id.
#include "runtime/fault/liveness_lock.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/bootstrap/identity.h"
#include "runtime/bootstrap/process_status.h"

namespace coterie {
namespace {

// When a thread dies, Linux marks only the last 2048 robust mutexes it took.
constexpr int kMaxRobustMutexes = 2000;
thread_local int num_mutexes_held = 0;

// Whether Linux has this thread's list of robust mutexes. If a sandbox forbids
// set_robust_list after the program has started, the C library does not notice,
// and its robust mutexes are never marked.
bool KernelKnowsThisThreadsMutexes() {
  void* list = nullptr;
  size_t size = 0;
  return syscall(SYS_get_robust_list, 0, &list, &size) == 0 && list != nullptr;
}

}  // namespace

const char* NameOf(Presence presence) {
  constexpr const char* kNames[] = {"alive", "left", "dead", "silent"};
  return kNames[static_cast<int>(presence)];
}

void LivenessLock::Hold() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  has_mutex_ = num_mutexes_held < kMaxRobustMutexes &&
               pthread_mutex_init(&mutex_, &attributes) == 0 &&
               pthread_mutex_lock(&mutex_) == 0;
  pthread_mutexattr_destroy(&attributes);
  if (has_mutex_) ++num_mutexes_held;
  process_ = getpid();
  id_namespace_ = ProcessIdNamespace();
  is_id_watched_ = !has_mutex_ || !KernelKnowsThisThreadsMutexes();
  state_ = kHeld;
}

void LivenessLock::Release() {
  state_ = kLeft;
  if (!has_mutex_) return;
  pthread_mutex_unlock(&mutex_);
  --num_mutexes_held;
}

void LivenessLock::AnnounceExit() {
  State held = kHeld;
  state_.compare_exchange_strong(held, kExiting);
}

void LivenessLock::Probe() {
  if (const State before = state_; before != kHeld && before != kExiting)
    return;
  if (is_id_watched_ && HasVanished(process())) return NoteEnd();
  if (!has_mutex_) return;
  const int result = pthread_mutex_trylock(&mutex_);
  if (result != 0 && result != EOWNERDEAD) return;
  NoteEnd();
  if (result == EOWNERDEAD) pthread_mutex_consistent(&mutex_);
  pthread_mutex_unlock(&mutex_);
}

void LivenessLock::NoteEnd() {
  if (const State last = state_; last == kHeld || last == kExiting)
    state_ = last == kHeld ? kDead : kLeft;
}

pid_t LivenessLock::process() const {
  const bool is_visible = state_ != kUnheld && id_namespace_ != 0 &&
                          id_namespace_ == ProcessIdNamespace();
  return is_visible ? process_ : 0;
}

Presence LivenessLock::presence() const {
  const State state = state_;
  return state == kDead   ? Presence::kDead
         : state == kLeft ? Presence::kLeft
                          : Presence::kAlive;
}

}  // namespace coterie
