"""What an analyst calls: data frames in, and results that line up with them out."""
