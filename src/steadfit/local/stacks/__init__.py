"""Many short series of one length, fitted by the same code as one.

In a stack every array has one more axis at its end, with a place for each series, and so what is a
number for one series is a vector. NumPy's broadcasting does the rest, and the cost of each call is
shared among all the series. `arrays` has the operations that do not broadcast, and `branches`
stands for `if` where the series may go different ways.
"""
