"""The steps from the files of a data config to a data set."""
