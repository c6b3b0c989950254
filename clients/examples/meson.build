strict_c99 = ['-std=c99', '-pedantic', '-Wall', '-Wextra', '-Werror']

test(
  'all_reduce_example',
  executable('all_reduce', 'all_reduce.c', c_args: strict_c99, dependencies: [c_api, dl]),
  suite: 'examples',
  env: {'COTERIE_PLUGIN': plugin.full_path()},
  depends: plugin,
)
