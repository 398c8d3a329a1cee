"""Worker processes, and the sockets and shared memory that connect them to the supervisor."""
