"""The ways in which a kernel runs controllers. Each module has `pack(form, candidates, episodes)`."""
