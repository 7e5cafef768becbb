"""The cases, one module per part of the product. Each offers `cases()`."""
