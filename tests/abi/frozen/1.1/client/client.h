/* A C program that calls every function of the ABI, and checks each answer. */
#ifndef COTERIE_TESTS_ABI_FROZEN_CLIENT_H_
#define COTERIE_TESTS_ABI_FROZEN_CLIENT_H_

#include "coterie/loader.h"

#define NUM_RANKS 2
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Each rank is a thread, with a client of its own. */
typedef struct Rank {
  int32_t index;
  Coterie_Client* client;
  Coterie_Clique* clique;
  Coterie_Communicator* communicator;
} Rank;

/* Global device ids, by rank. */
extern const int64_t kDevices[NUM_RANKS];

/* --------------------------------- calls.c -------------------------------- */

#define ENUMERATE(name) k##name,
typedef enum { COTERIE_FOR_EACH_FUNCTION(ENUMERATE) kNumFunctions } Function;
#undef ENUMERATE

/* Null, unless the program is built with UNKNOWN_EXTENSIONS. */
Coterie_Extension* Extensions(void);

#define START(type) \
  .struct_size = Coterie_##type##_STRUCT_SIZE, .extension_start = Extensions()
#define ARGS(name, ...) \
  &(Coterie_##name##_Args){START(name##_Args), __VA_ARGS__}

/* Makes a call that must succeed, and gives its arguments with the outputs. */
#define CALL(name, ...) Call_##name(ARGS(name, __VA_ARGS__))
/* Makes a call, and gives the code of its result. */
#define CODE_OF(name, ...) TakeCode(Try(k##name, ARGS(name, __VA_ARGS__)))

#define CHECK(condition) Check(condition, #condition, __FILE__, __LINE__)

void LoadPlugin(void);
Coterie_Error* Try(Function function, void* args);
void Succeed(Function function, void* args);
Coterie_Code TakeCode(Coterie_Error* error);
void Check(bool holds, const char* condition, const char* file, int line);
void PrintFunctionsNotCalled(void);

#define DEFINE_CALL(name)                          \
  static inline Coterie_##name##_Args Call_##name( \
      Coterie_##name##_Args* args) {               \
    Succeed(k##name, args);                        \
    return *args;                                  \
  }
COTERIE_FOR_EACH_FUNCTION(DEFINE_CALL)
#undef DEFINE_CALL

/* -------------------------------- The rest -------------------------------- */

Coterie_Store MakeStore(void);
void WaitForAllThreads(void);

void UseCollectives(const Rank* rank);
void UseQueries(const Rank* rank);
void UseRmsNorm(const Rank* rank);
void UsePutsAndSignals(const Rank* rank);
void UseKernel(const Rank* rank);
void UseAcquiringAndSplitting(const Rank* rank);
/* Poisons the rank's clique. */
void UseRecovery(const Rank* rank);

/* Builds the program that RunProgram expects. */
void SaveProgram(const char* path);
void RunProgram(const Rank* rank, const char* path);

/* In kernel.cc. The first three are packed kernel arguments. */
bool RunKernel(const void* communicator, const void* window,
               const void* multimem, const void* metadata);
/* Puts `value` at the start of the next rank's window, raises signal 1 there,
 * and waits for that signal from the previous rank. */
bool RunPutKernel(const void* signals, const void* window, int value);

#endif /* COTERIE_TESTS_ABI_FROZEN_CLIENT_H_ */
