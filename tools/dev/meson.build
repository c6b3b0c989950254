python = find_program('python3')
foreach module : ['apt', 'lint', 'product', 'results']
  test('dev_' + module, python, args: files(module + '_test.py'), suite: 'dev')
endforeach
