"""What a backtest shows: a verdict over its periods, and how models decay as they age."""
