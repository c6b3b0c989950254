test('site', python3, args: files('site_test.py'), suite: 'dev')
