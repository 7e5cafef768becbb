"""Each query's weighted least squares, by whichever route is quickest. All give the same fit."""
