chaos_test = executable(
  'chaos_test',
  'callback_store.cc',
  'chaos_test.cc',
  'crew.cc',
  'death_test.cc',
  'exercise.cc',
  'exit_test.cc',
  'main.cc',
  'order.cc',
  'puppet.cc',
  'regroup_test.cc',
  'round.cc',
  'saboteur.cc',
  'stop_test.cc',
  'workload.cc',
  dependencies: [test_support, gtest],
  override_options: unoptimized,
)

foreach backend : ['host', 'peer', 'nccl', 'cuda']
  test(
    'chaos_' + backend,
    chaos_test,
    args: '--gtest_filter=*/' + backend,
    protocol: 'gtest',
    suite: 'chaos',
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 300,
  )
endforeach
