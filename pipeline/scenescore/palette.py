"""The colours of outcomes and of lines, from Okabe and Ito's palette for colour-blind readers."""

OUTCOME_COLOURS = {"tp": "#0072B2", "fp": "#D55E00", "fn": "#F0C20C"}
LINE_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
# Steps toward that palette's blue, for regions: from low to high, and from too little to too much.
RATE_COLOURS = ("#EAF3F9", "#B3D7EC", "#6CB1DA", "#2384BE", "#004A75")
BIAS_COLOURS = ("#D55E00", "#F2BE96", "#F4F4F0", "#8CC2E2", "#0072B2")
UNDEFINED_COLOUR = "#8B949E"
