# It is linked against the drop-in, which has all NCCL's functions, but only the soname
# counts. Its run path leads to the fake NCCL first, as PyTorch's leads to its wheel's.
nccl_client = executable(
  'nccl_client',
  'calls.cc',
  'communicators.cc',
  'failures.cc',
  'main.cc',
  'one_thread.cc',
  'rank.cc',
  dependencies: [client_common, cuda_headers],
  build_rpath: fakes_directory,
  link_args: drop_in.full_path(),
  link_depends: drop_in,
  override_options: unoptimized,
)

drop_in_test_env = plugin_test_env
foreach name, path : {
  'CLIENT': nccl_client.full_path(),
  'COMMAND': coterie_command.full_path(),
  'DROP_IN': drop_in.full_path(),
  'FAKES': fakes_directory,
  'TOOLKIT': cuda_root,
}
  drop_in_test_env.set('COTERIE_TEST_' + name, path)
endforeach

foreach name, suites : {'calls': [], 'loading': [], 'failures': ['waiting']}
  test(
    'drop_in_' + name,
    python3,
    args: files(name + '_test.py'),
    suite: ['drop-in'] + suites,
    env: drop_in_test_env,
    depends: [plugin_test_depends, coterie_command, drop_in, nccl_client, old_nccl],
    timeout: 300,
  )
endforeach
