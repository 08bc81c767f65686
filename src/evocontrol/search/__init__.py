"""Ask/tell algorithms over whole batches. They know nothing of plants."""
