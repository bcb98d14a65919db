"""Drives and judges the product from outside. The tests and the tools share it."""
