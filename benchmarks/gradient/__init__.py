"""The default search beside the gradient scripts that a user would write instead."""
