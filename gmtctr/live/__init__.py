"""The store of added rows, and the data set and graph that grow from it."""
