"""Code that several outputs use."""
