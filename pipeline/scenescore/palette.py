"""The colours of outcomes and of lines, from Okabe and Ito's palette, which is safe for colour-blind
readers.
"""

OUTCOME_COLOURS = {"tp": "#0072B2", "fp": "#D55E00", "fn": "#F0C20C"}
LINE_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
