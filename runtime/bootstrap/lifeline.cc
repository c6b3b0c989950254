#include "runtime/bootstrap/lifeline.h"

#include <cerrno>

namespace coterie {

const char* NameOf(Presence presence) {
  constexpr const char* kNames[] = {"alive", "left", "dead", "silent"};
  return kNames[static_cast<int>(presence)];
}

void Lifeline::Hold() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  if (pthread_mutex_init(&mutex_, &attributes) == 0 &&
      pthread_mutex_lock(&mutex_) == 0)
    state_ = kHeld;
  pthread_mutexattr_destroy(&attributes);
}

void Lifeline::Release() {
  if (state_.exchange(kLeft) != kUnheld) pthread_mutex_unlock(&mutex_);
}

void Lifeline::AnnounceExit() {
  State held = kHeld;
  state_.compare_exchange_strong(held, kExiting);
}

void Lifeline::Probe() {
  if (const State before = state_; before != kHeld && before != kExiting)
    return;
  const int result = pthread_mutex_trylock(&mutex_);
  if (result != 0 && result != EOWNERDEAD) return;
  if (const State last = state_; last == kHeld || last == kExiting)
    state_ = last == kHeld ? kDead : kLeft;
  if (result == EOWNERDEAD) pthread_mutex_consistent(&mutex_);
  pthread_mutex_unlock(&mutex_);
}

Presence Lifeline::presence() const {
  const State state = state_;
  return state == kDead   ? Presence::kDead
         : state == kLeft ? Presence::kLeft
                          : Presence::kAlive;
}

}  // namespace coterie
