"""Where results may be written, and the figures and pages that show them."""
