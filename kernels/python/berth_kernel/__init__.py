"""The Python kernel: runs cells for the guest."""
