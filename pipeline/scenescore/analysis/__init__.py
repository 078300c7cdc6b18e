"""From counts to decisions: intervals, targets, calibration, label offset and comparisons."""
