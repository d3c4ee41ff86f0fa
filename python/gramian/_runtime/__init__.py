"""What the process may use: threads, memory, BLAS and the terminal."""
