"""A local fit with every setting decided: a neighbourhood, a basis and targets on an engine."""
