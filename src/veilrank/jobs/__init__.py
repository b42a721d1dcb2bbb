"""Whole jobs: load my files, connect, play my roles, save."""
