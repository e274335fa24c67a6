"""Fits one model to one data set."""
