foreach module : [
  'abi',
  'apt',
  'bench_network',
  'bench_report',
  'bench_targets',
  'gpu_quick',
  'product',
  'results',
  'tidy',
]
  test('dev_' + module, python3, args: files(module + '_test.py'), suite: 'dev', timeout: 120)
endforeach
