fault_test_sources += files(
  'acquire_test.cc',
  'creation_test.cc',
  'idle_test.cc',
  'recovery_test.cc',
  'split_test.cc',
  'task_states_test.cc',
)

if not sanitized
  leak_test = executable(
    'leak_test',
    '../support/cliques.cc',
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
