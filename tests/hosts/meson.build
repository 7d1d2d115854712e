# test_host_processes.py runs it. It exports pthread_create, to replace the one in libc.
executable('host', 'host.c', dependencies: [purelin_dep, dependency('dl')], export_dynamic: true)
