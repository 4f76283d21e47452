"""Whether a polygenic score modifies an exposure's effect."""
