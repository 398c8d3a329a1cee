"""The worker process that holds the models, and the fair queue in front of it."""
