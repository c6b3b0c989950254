python = find_program('python3')
foreach module : ['abi', 'apt', 'bench_report', 'gpu_quick', 'product', 'results', 'tidy']
  test('dev_' + module, python, args: files(module + '_test.py'), suite: 'dev', timeout: 120)
endforeach
