/* The fused all-reduce, and puts with signals. */
#include "client.h"
#include "coterie/kernel_abi.h"

/* The new residual is {4, -4}, whose root mean square is 4. */
void UseRmsNorm(const Rank* rank) {
  const float send[] = {1.0F + (float)rank->index, -1};
  const float residual[] = {1, -2};
  const float weight[] = {2, 4};
  float normed[2];
  float sums[2];
  CALL(Communicator_AllReduceRmsNorm, .communicator = rank->communicator,
       .send = {send, sizeof send}, .residual = {residual, sizeof residual},
       .weight = {weight, sizeof weight}, .normed = {normed, sizeof normed},
       .residual_out = {sums, sizeof sums}, .num_tokens = 1, .hidden_size = 2,
       .element_type = COTERIE_TYPE_F32, .weight_bias = 1);
  CHECK(sums[0] == 4 && sums[1] == -4 && normed[0] == 3 && normed[1] == -5);
}

void UsePutsAndSignals(const Rank* rank) {
  Coterie_Communicator* communicator = rank->communicator;
  const int32_t other = 1 - rank->index;
  int32_t inbox[2] = {0};
  const Coterie_Buffer range = {inbox, sizeof inbox};
  Coterie_SymmetricMemory* memory =
      CALL(SymmetricMemory_Create, .communicator = communicator, .range = range)
          .symmetric_memory;
  Coterie_Signals* signals =
      CALL(Signals_Create, .communicator = communicator, .num_signals = 2)
          .signals;

  const int32_t value = 30 + rank->index;
  CALL(Communicator_Put, .communicator = communicator,
       .send = {&value, sizeof value}, .count = 1,
       .element_type = COTERIE_TYPE_S32, .peer = other,
       .symmetric_memory = memory, .offset = sizeof value, .signals = signals);
  CALL(Communicator_Signal, .communicator = communicator, .peer = other,
       .signals = signals);
  CALL(Communicator_WaitSignal, .communicator = communicator, .peer = other,
       .signals = signals, .num_raises = 2, .recv = range);
  CHECK(inbox[1] == 30 + other);

  const Coterie_Signals_GetInfo_Args info =
      CALL(Signals_GetInfo, .signals = signals);
  CHECK(info.num_signals == 2);
  CHECK(info.kernel_argument.size >= sizeof(Coterie_KernelSignals));
  CHECK(RunPutKernel(info.kernel_argument.data,
                     CALL(SymmetricMemory_GetInfo, .symmetric_memory = memory)
                         .kernel_argument.data,
                     40 + rank->index));
  CHECK(inbox[0] == 40 + other);

  WaitForAllThreads();
  CALL(Signals_Destroy, .signals = signals);
  CALL(SymmetricMemory_Destroy, .symmetric_memory = memory);
}
