"""A quantity that people's labels define, measured with a model's labels and an audit."""
