"""The Huber loss with an elastic net: the path, its two solvers, and the choice of α."""
