"""The checks that an input has one reading.

Each is a small function of headers, or of statistics that merge.
"""
