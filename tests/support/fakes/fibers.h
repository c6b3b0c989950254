// Runs the threads of an emulated kernel as fibers of one thread. A switch
// between fibers costs a small part of a switch between threads.
#ifndef COTERIE_TESTS_SUPPORT_FAKES_FIBERS_H_
#define COTERIE_TESTS_SUPPORT_FAKES_FIBERS_H_

#include <chrono>
#include <cstddef>
#include <functional>

namespace coterie::fake {

inline constexpr size_t kMaxFibers = 32;

// Each fiber has its own value of this variable, as each thread has.
inline thread_local void* local_value = nullptr;

// Calls `body(index)` on `count` fibers of the calling thread, and returns when
// all have ended. A fiber runs until it rests or waits. The fibers take their
// turns in a random order, so that a missing barrier shows.
void RunFibers(size_t count, const std::function<void(size_t)>& body);

// Lets other fibers and threads run, for at least `duration`. Outside a fiber,
// it yields or sleeps.
void Rest(std::chrono::nanoseconds duration);

// Lets the thread's other fibers run until `is_ready()`, which only they can
// make true. Outside a fiber, it returns at once.
void AwaitOtherFibers(const std::function<bool()>& is_ready);

}  // namespace coterie::fake

#endif  // COTERIE_TESTS_SUPPORT_FAKES_FIBERS_H_
