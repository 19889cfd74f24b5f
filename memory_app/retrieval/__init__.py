"""Finding memories: by their words, by their meaning, and through the entities they share."""
