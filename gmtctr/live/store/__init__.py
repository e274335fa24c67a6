"""Where added events and entities are kept: a run's journal, or a store that runs share."""
