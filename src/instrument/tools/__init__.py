"""Tools that measure folders, describe models, explain calls and draw contact sheets."""
