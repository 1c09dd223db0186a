"""From a file as someone saved it to columns of numbers. A large file takes the same path, in pieces."""
