test('include_graph', python, args: files('include_graph_test.py'), suite: 'structure')
