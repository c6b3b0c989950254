# CPU ranks across emulated machines. The suite `network` is part of every run. The suite
# `machines` runs only when named, and has the slow and the large cases.
network_process_test = executable(
  'network_process_test',
  'process_test.cc',
  dependencies: [test_support, gtest],
  override_options: unoptimized,
)

if finds_races
  subdir_done()
endif

test(
  'network_process',
  network_process_test,
  protocol: 'gtest',
  suite: ['network', 'sanitize'],
  env: plugin_test_env,
  depends: plugin_test_depends,
  timeout: 120,
)

job_rank = executable(
  'job_rank',
  'job_rank.cc',
  dependencies: test_support,
  override_options: unoptimized,
)
test(
  'launcher',
  python3,
  args: [machines_script, python3.full_path(), files('launcher_test.py'), job_rank, coterie_command],
  suite: ['network', 'waiting'],
  env: plugin_test_env,
  depends: [plugin_test_depends, job_rank, coterie_command],
  timeout: 300,
)

# Each has a name, a program, a filter, further suites, arguments of machines.py, and variables.
sampled = 'network_aab.*:network_ab.*:network_aba.*'
impaired = ['--delay-ms=2', '--loss=0.01']
current = ['--current-ucx']
# With 64 ranks, these would need more than a rank's arena.
too_large_for_64 = ':'.join(
  '*.AGroupExchangesWithEveryRankAndItself',
  '*.AStreamQueuesManyCalls',
  '*.ForcedAlgorithms',
  '*.NestedGroupsRunAtTheOutermostEnd',
  '*.SkewedRanksGetFreshData',
  '*.SpansSeveralChunks',
)
network_runs = [
  ['network_conformance', conformance_test, 'network_*', ['network', 'conformance', 'sanitize'], [], {}],
  ['network_faults', fault_test, 'network_aab.*', ['network', 'fault', 'waiting'], [], {}],
  ['network_programs', programs_test, 'network_aba.*', ['network', 'programs', 'waiting'], [], {}],
  ['chaos_network', chaos_test, '*/network', ['network', 'chaos', 'waiting'], [], {}],
  ['machines_faults', fault_test, 'network_*', ['machines', 'waiting'], [], {}],
  ['machines_programs', programs_test, 'network_*', ['machines', 'waiting'], [], {}],
  [
    'machines_sweeps',
    conformance_test,
    sampled,
    ['machines'],
    [],
    {'COTERIE_TEST_EXHAUSTIVE': '1'},
  ],
  [
    'machines_16_of_4_ranks',
    conformance_test,
    'network_64.*-' + too_large_for_64,
    ['machines'],
    ['--count=16'],
    {'COTERIE_TEST_16_MACHINES': '1', 'COTERIE_TIMEOUT': '5m'},
  ],
  ['machines_current_ucx_conformance', conformance_test, 'network_*', ['machines'], current, {}],
  ['machines_current_ucx_faults', fault_test, 'network_aab.*', ['machines', 'waiting'], current, {}],
  ['machines_current_ucx_chaos', chaos_test, '*/network', ['machines', 'waiting'], current, {}],
  ['machines_lossy_conformance', conformance_test, 'network_aab.*', ['machines'], impaired, {}],
  [
    'machines_lossy_chaos',
    chaos_test,
    '*/Chaos.*/network:*/Death.*/network',
    ['machines'],
    impaired,
    {'COTERIE_CHAOS_ROUNDS': '50'},
  ],
  [
    'machines_chaos',
    chaos_test,
    '*/Chaos.*/network',
    ['machines'],
    [],
    {'COTERIE_CHAOS_ROUNDS': '1000'},
  ],
]
if not sanitized
  network_runs += [['machines_leaks', leak_test, 'network_*', ['machines'], [], {}]]
endif

foreach run : network_runs
  run_env = plugin_test_env
  foreach name, value : run[5]
    run_env.set(name, value)
  endforeach
  test(
    run[0],
    python3,
    args: [machines_script, run[4], run[1], '--gtest_filter=' + run[2]],
    protocol: 'gtest',
    suite: run[3],
    env: run_env,
    depends: [plugin_test_depends, run[1]],
    timeout: 'machines' in run[3] ? 3600 : 300,
  )
endforeach
