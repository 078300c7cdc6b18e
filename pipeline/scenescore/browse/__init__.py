"""The `browse` command: a local web app that leads from a stored run's numbers to the places behind them."""
