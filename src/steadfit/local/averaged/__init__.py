"""The curve that `smooth` chooses: local fits of every span, averaged by their estimated risk."""
