"""Model evaluation: metrics, confidence intervals, calibration and the HTML report."""
