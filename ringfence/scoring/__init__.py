"""From ids to scores and reasons; the only scorer there is."""
