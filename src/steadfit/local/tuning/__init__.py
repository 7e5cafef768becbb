"""What is chosen from the data: the span, the metric, robustness weights and a link's curve."""
