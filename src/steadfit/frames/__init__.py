"""From a data frame to numbers: formulas, categories, dates and missing rows."""
