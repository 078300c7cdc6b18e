"""The steps of an `Accumulator`: each batch into `tiles`, those into `totals`, and those into a `summary`."""
