"""From a log to a model of the plant, and on to a tuned controller."""
