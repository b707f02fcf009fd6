"""The signed, append-only record, and the public formats that anchor it."""
