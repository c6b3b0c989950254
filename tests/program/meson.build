random_spec = declare_dependency(
  link_with: static_library(
    'random_spec',
    'interpreter.cc',
    'random_spec.cc',
    dependencies: test_support,
    override_options: unoptimized,
  ),
  dependencies: test_support,
)

executable(
  'write_random_programs',
  'write_random_programs.cc',
  dependencies: random_spec,
  override_options: unoptimized,
)

programs_test = executable(
  'programs_test',
  'failure_test.cc',
  'format_test.cc',
  'groups_test.cc',
  'implementable_test.cc',
  'rms_norm_test.cc',
  'run_test.cc',
  'runner.cc',
  'validation_test.cc',
  dependencies: [random_spec, rank_test_main],
  override_options: unoptimized,
)

foreach part, filter : {
  'format': '-host*:peer*:nccl*:cuda*:network*',
  'host': 'host*',
  'gpu': 'peer*:nccl*:cuda*',
}
  # One thread loads and checks a program, so ThreadSanitizer would find nothing there.
  sanitize = {'format': finds_races ? [] : ['sanitize'], 'host': ['sanitize'], 'gpu': sanitize_gpu}
  test(
    'programs_' + part,
    programs_test,
    args: '--gtest_filter=' + filter,
    protocol: 'gtest',
    suite: ['programs', sanitize[part], part == 'format' ? [] : 'waiting'],
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 300,
  )
endforeach

test(
  'programs_death',
  executable(
    'programs_death_test',
    'death_test.cc',
    dependencies: [test_support, gtest],
    override_options: unoptimized,
  ),
  protocol: 'gtest',
  suite: 'programs',
  env: plugin_test_env,
  depends: plugin_test_depends,
  timeout: 120,
)

subdir('fuzz')
