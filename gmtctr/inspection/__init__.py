"""The guesses of `gmtctr init`, and the audit for leaks."""
