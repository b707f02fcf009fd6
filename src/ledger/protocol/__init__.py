"""What the entries mean and which may follow which. Nothing here reads or writes a file."""
