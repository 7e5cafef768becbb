"""What is written to files: models, their column encodings, and any output, whole or not at all."""
