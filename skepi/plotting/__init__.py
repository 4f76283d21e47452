"""What all figures share: one Display base, and the formats of numbers and text."""
