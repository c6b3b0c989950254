// How tests steer and question the fakes that the plugin has loaded.
#ifndef COTERIE_TESTS_SUPPORT_FAKE_CONTROL_H_
#define COTERIE_TESTS_SUPPORT_FAKE_CONTROL_H_

#include <dlfcn.h>

#include "tests/support/fake_queries.h"
#include "tests/support/scoped_variable.h"

// A function of fake_queries.h. The fake NCCL brings the fake driver with it.
#define COTERIE_FAKE(function)           \
  reinterpret_cast<decltype(&function)>( \
      dlsym(dlopen("libnccl.so.2", RTLD_NOW), #function))

#endif  // COTERIE_TESTS_SUPPORT_FAKE_CONTROL_H_
