test('counterparts', python3, args: files('counterparts_test.py'), suite: 'structure')
test('include_graph', python3, args: files('include_graph_test.py'), suite: 'structure')
test('opening_comments', python3, args: files('opening_comments_test.py'), suite: 'structure')
test('private_names', python3, args: files('private_names_test.py'), suite: 'structure')
test(
  'manual',
  python3,
  args: files('manual_test.py'),
  suite: 'structure',
  env: {'COTERIE_TEST_COMMAND': coterie_command.full_path()},
  depends: [plugin, coterie_command],
)

tutorial_env = plugin_test_env
tutorial_env.set('COTERIE_TEST_EXAMPLES', fs.parent(tutorial_example.full_path()))
tutorial_env.set('COTERIE_TEST_WITH_CUDA', with_cuda.to_int().to_string())
test(
  'tutorial',
  python3,
  args: files('tutorial_test.py'),
  suite: ['structure', 'examples'],
  env: tutorial_env,
  depends: [
    plugin_test_depends,
    [all_reduce_example, own_store_example, processes_example, regroup_example, tutorial_example],
  ],
  timeout: 180,
)
