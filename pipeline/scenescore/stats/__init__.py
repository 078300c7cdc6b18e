"""From counts to decisions: confidence intervals, operating points, calibration and label offset."""
