"""The Huber loss under the elastic net's penalty: the path, its two solvers, and the choice of α."""
