fault_test = executable(
  'fault_test',
  'acquire_test.cc',
  'barrier_test.cc',
  'blame_test.cc',
  'calls_test.cc',
  'checks_test.cc',
  'cliques.cc',
  'creation_test.cc',
  'flight_record_test.cc',
  'overlap_test.cc',
  'poison_test.cc',
  'recovery_test.cc',
  'registration_test.cc',
  'split_test.cc',
  'symmetric_calls_test.cc',
  'task_states_test.cc',
  'tuning_test.cc',
  'wrong_data_test.cc',
  dependencies: [rank_test_main, test_kernels, json],
  override_options: unoptimized,
)

foreach backend : ['host', 'peer', 'nccl', 'cuda']
  test(
    'fault_' + backend,
    fault_test,
    args: '--gtest_filter=@0@*'.format(backend),
    protocol: 'gtest',
    # Sanitized builds reach NCCL's failures through `cuda`.
    suite: backend == 'nccl' ? ['fault'] : ['fault', 'sanitize'],
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 300,
  )
endforeach

if not sanitized
  leak_test = executable(
    'leak_test',
    'cliques.cc',
    'leak_test.cc',
    dependencies: rank_test_main,
    override_options: unoptimized,
  )
  test(
    'fault_leaks',
    leak_test,
    protocol: 'gtest',
    suite: 'fault',
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 600,
  )
endif

if with_cuda
  test(
    'fault_emulated_gpu',
    executable(
      'emulated_gpu_test',
      'emulated_cleanup_test.cc',
      'emulated_gpu_test.cc',
      dependencies: [test_support, abseil, cuda_headers, gtest],
      override_options: unoptimized,
    ),
    protocol: 'gtest',
    suite: 'fault',
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 300,
  )
  test(
    'fault_emulated_memory',
    executable(
      'emulated_memory_test',
      'emulated_creation_test.cc',
      'emulated_memory_test.cc',
      'emulated_nccl_memory_test.cc',
      dependencies: rank_test_main,
      override_options: unoptimized,
    ),
    protocol: 'gtest',
    suite: 'fault',
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 300,
  )
endif
