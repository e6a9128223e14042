"""A slope from independent blocks, by double machine learning."""
