"""Works out a model's head and preprocessing from its graph, where no card gives them."""
