"""The supervisor and its worker processes. All their deadlines use the monotonic clock.

A camera worker reads its source in one thread, and calls `Pipeline.process` in another. That is plain blocking code,
which `replay` calls too. It passes network-sized pictures to the inference worker through shared memory.

The supervisor holds the table of open events, so that it can end them when a worker dies. It also holds the fair queue,
because it must judge the inference worker's deadlines, swap that worker at a reload, and admit recorders' pictures.
Outputs share its event loop, and leave slow work to their queues. It reads its first configuration in a fork, so that
pydantic does not stay in memory. tests/daemon/test_memory.py lists what each process must not import.

Only the inference worker's answers feed systemd's watchdog, so a stuck engine causes a restart and a dead camera does
not.
"""
