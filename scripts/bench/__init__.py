"""Speed and memory, as ratios to a peer in the same run. See __main__.py."""
