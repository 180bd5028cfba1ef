"""What a process gets from its host: cores, memory, folders and child processes."""
