"""`nssr serve`: a live recommender behind HTTP. Only `app`, `guard` and `run` need the extra `serve`."""
