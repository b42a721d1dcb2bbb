"""Typed messages over links, and stopping everyone when one fails."""
