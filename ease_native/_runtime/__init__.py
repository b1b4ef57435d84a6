"""What every layer needs from the machine: threads, memory, and steps with progress."""
