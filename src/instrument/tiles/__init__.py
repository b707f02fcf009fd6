"""Find, read and measure tiles, and refuse those that are sealed."""
