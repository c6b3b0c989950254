# Optimized, unlike the tests, since a soak spends its time here.
chaos_worker = static_library(
  'chaos_worker',
  'callback_store.cc',
  'verified_call.cc',
  'command.cc',
  'worker.cc',
  'fault_injector.cc',
  'workload.cc',
  dependencies: test_support,
)

chaos_test = executable(
  'chaos_test',
  'chaos_test.cc',
  'worker_pool.cc',
  'death_test.cc',
  'exit_test.cc',
  'main.cc',
  'network_test.cc',
  'regroup_test.cc',
  'round.cc',
  'stop_test.cc',
  dependencies: [test_support, gtest],
  link_with: chaos_worker,
  override_options: unoptimized,
)

foreach backend : ['host', 'peer', 'nccl', 'cuda']
  test(
    'chaos_' + backend,
    chaos_test,
    args: '--gtest_filter=*/' + backend,
    protocol: 'gtest',
    suite: ['chaos', 'waiting'],
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 300,
  )
endforeach
