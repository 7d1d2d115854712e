# test_interfaces.py runs it.
executable('client', 'client.c', dependencies: purelin_dep)
