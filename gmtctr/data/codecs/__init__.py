"""One codec for each kind of column.

A codec's `fit` makes every guess, from the training files. Its `decode` then reads each cell by
itself, so that a cell means the same in any file, DataFrame or request.
"""
