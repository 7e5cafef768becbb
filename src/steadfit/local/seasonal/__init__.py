"""STL: a series as trend, season and remainder, by local regression."""
