"""Read-only views of a study: results, claims and comparisons."""
